"""MCP over standard input and output."""

import asyncio
import signal
import sys
from collections import deque
from contextlib import suppress
from typing import Any, Self

import anyio
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCRequest, JSONRPCResponse, jsonrpc_message_adapter
from pydantic import ValidationError

from portvakt.middleware.call import Request
from portvakt.protocol import frames
from portvakt.protocol.frames import BadFrame
from portvakt.protocol.pipes import Input, Output
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller

MAX_IN_FLIGHT = 256
_GRACE_SECONDS = 2.5


class Stdio:
    """Both of the streams that the SDK's server wants."""

    def __init__(self, runtime: Runtime, caller: Caller, descriptors: tuple[int, int]) -> None:
        self._runtime, self._caller = runtime, caller
        self._splitter = frames.Splitter()
        self._lines: deque[bytes | BadFrame] = deque()
        self._unanswered: set[object] = set()
        self._changed = asyncio.Event()
        self._ended = False
        self._output = Output(descriptors[1])
        self._input = Input(descriptors[0], self._take)

    def end(self) -> None:
        self._ended = True
        self._input.pause()
        self._changed.set()

    def _take(self, chunk: bytes) -> None:
        self._lines += self._splitter.feed(chunk)
        if not chunk:
            self.end()
        elif self._lines:
            self._changed.set()
            if len(self._unanswered) >= MAX_IN_FLIGHT or len(self._lines) >= MAX_IN_FLIGHT:
                self._input.pause()

    async def receive(self) -> SessionMessage:
        while True:
            if self._lines:
                if message := await self._read(self._lines.popleft()):
                    return message
            elif self._ended:
                await self._let_calls_finish()
                raise anyio.EndOfStream
            else:
                self._input.resume()
                await self._wait()

    async def _wait(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _let_calls_finish(self) -> None:
        with anyio.move_on_after(_GRACE_SECONDS):
            while self._unanswered:
                await self._wait()

    async def _read(self, line: bytes | BadFrame) -> SessionMessage | None:
        frame = line if isinstance(line, BadFrame) else frames.parse(line)
        if isinstance(frame, BadFrame):
            await self._refuse(frame)
            return None
        try:
            if "method" in frame and "id" in frame:
                message: Any = JSONRPCRequest.model_validate(frame, by_name=False)
            else:
                message = jsonrpc_message_adapter.validate_python(frame, by_name=False)
        except ValidationError:
            await self._refuse(frames.not_json_rpc(frame))
            return None
        if isinstance(message, JSONRPCRequest):
            while len(self._unanswered) >= MAX_IN_FLIGHT and not self._ended:
                await self._wait()
            self._unanswered.add(message.id)
            self._runtime.ledger.in_flight = len(self._unanswered) + len(self._lines)
        elif frame.get("method") == "notifications/cancelled":
            with suppress(TypeError):
                self._unanswered.discard((message.params or {}).get("requestId"))
        return SessionMessage(message)

    async def _refuse(self, frame: BadFrame) -> None:
        reply = await self._runtime.call(Request(self._caller, "", None, fault=frame.message))
        error = {"code": frame.code, "message": frame.message, "data": reply.to_wire()["_meta"]}
        await self._output.write(frames.encode({"jsonrpc": "2.0", "id": frame.id, "error": error}))

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        if isinstance(message, JSONRPCResponse):
            frame = {"jsonrpc": "2.0", "id": message.id, "result": message.result}
        else:
            frame = message.model_dump(by_alias=True, mode="json", exclude_unset=True)
        await self._output.write(frames.encode(frame))
        if "method" not in frame:
            self._unanswered.discard(frame["id"])
            if self._ended or len(self._unanswered) == MAX_IN_FLIGHT - 1:
                self._changed.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        self._input.pause()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def serve_stdio(
    server: Server[Any], runtime: Runtime, caller: Caller, descriptors: tuple[int, int]
) -> None:
    """Serve until the input ends, or a signal asks us to stop."""
    stdio = Stdio(runtime, caller, descriptors)
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stdio.end)
    options = server.create_initialization_options(NotificationOptions(True, True, True))
    await server.run(stdio, stdio, options)
