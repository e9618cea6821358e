"""A small MCP client that drives a real server process over its pipes."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, Self

from portvakt.version import __version__
from portvakt_policies.errors import FailedError
from portvakt_policies.vocabulary import Json

PORTVAKT = (sys.executable, "-P", "-m", "portvakt")


@dataclass(frozen=True)
class Called:
    """A tool's result."""

    raw: Json

    @property
    def text(self) -> str:
        return "\n".join(part["text"] for part in self.raw["content"] if part["type"] == "text")

    @property
    def data(self) -> Any:
        return self.raw.get("structuredContent")

    @property
    def meta(self) -> Json:
        ours: Json = self.raw["_meta"]["portvakt"]
        return ours

    @property
    def outcome(self) -> str:
        return str(self.meta["outcome"])

    @property
    def id(self) -> str:
        return str(self.meta["call"])


class Connection:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        *,
        folder: str | None = None,
        errors: IO[Any] | int | None = None,
    ) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=errors, env=environment, cwd=folder
        )
        assert self.process.stdin is not None and self.process.stdout is not None
        self._to_server, self._from_server = self.process.stdin, self.process.stdout
        self._last_id = 0
        self._early: dict[object, Json] = {}
        self.on_message: Callable[[Json], None] = lambda message: None
        """Gets the server's own requests and notifications."""

    def initialize(self, revision: str = "2025-11-25", capabilities: Json | None = None) -> Json:
        hello = {
            "protocolVersion": revision,
            "capabilities": capabilities or {},
            "clientInfo": {"name": "portvakt-harness", "version": __version__},
        }
        result = self.request("initialize", hello)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return result

    def send(self, message: Json | bytes) -> None:
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        try:
            self._to_server.write(line + b"\n")
            self._to_server.flush()
        except OSError:
            raise self._stopped() from None

    def begin(self, method: str, params: Json | None = None) -> int:
        self._last_id += 1
        self.send({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params or {}})
        return self._last_id

    def response(self, request_id: object) -> Json:
        while request_id not in self._early:
            if not (line := self._from_server.readline()):
                raise self._stopped()
            try:
                message = json.loads(line)
            except ValueError:
                raise FailedError(
                    f"The server wrote something other than JSON: {line[:200]!r}"
                ) from None
            if "method" in message:
                self.on_message(message)
            else:
                self._early[message["id"]] = message
        return self._early.pop(request_id)

    def result(self, request_id: object) -> Json:
        response = self.response(request_id)
        if "error" in response:
            raise FailedError(f"The server answered: {response['error']['message']}")
        result: Json = response["result"]
        return result

    def request(self, method: str, params: Json | None = None) -> Json:
        return self.result(self.begin(method, params))

    def tools(self) -> dict[str, Json]:
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def call(self, tool: str, /, **arguments: Any) -> Called:
        return Called(self.request("tools/call", {"name": tool, "arguments": arguments}))

    def _stopped(self) -> FailedError:
        return FailedError(f"The server stopped, with exit code {self.process.wait()}.")

    def close(self) -> None:
        with suppress(OSError):
            self._to_server.close()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._from_server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
