"""Plain calls go from the pipe straight to the guards.

The SDK's dispatch costs as much as all the guards together, and a read that cannot be held needs
nothing from it. Nor does any other call after a handshake. The SDK still opens the connection, and
takes every other request. Only a call in a form that it has already accepted on this connection
comes this way.
"""

from typing import Any

from mcp_types import CLIENT_INFO_META_KEY, SERVER_INFO_META_KEY

from portvakt.middleware.call import Request
from portvakt.protocol.direct import Direct, Work
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller
from portvakt_policies.vocabulary import Json

_RESERVED = "io.modelcontextprotocol/"
_PLAIN_PARAMS = frozenset({"name", "arguments", "_meta"})


class Shortcut:
    def __init__(self, runtime: Runtime, caller: Caller, direct: Direct) -> None:
        self._runtime, self._caller, self._direct = runtime, caller, direct
        self._envelope: Json | None = None
        self._client = ""
        self._stamp: Json = {}

    def learn(self, request: Json, result: Json) -> None:
        """Note a request that the SDK has answered without an error."""
        params = request.get("params") or {}
        if request["method"] == "initialize":
            self._envelope, client = {}, params["clientInfo"]
        elif stamp := (result.get("_meta") or {}).get(SERVER_INFO_META_KEY):
            if not (envelope := _envelope(params)):
                return
            self._envelope, self._stamp = envelope, {SERVER_INFO_META_KEY: stamp}
            client = envelope.get(CLIENT_INFO_META_KEY)
        else:
            return
        if isinstance(client, dict):
            self._client = f"{client.get('name')} {client.get('version')}"

    def take(self, frame: Json) -> Work | None:
        params: Any = frame.get("params")
        if (
            frame.get("method") == "tools/call"
            and frame.get("jsonrpc") == "2.0"
            and type(frame.get("id")) in (int, str)
            and type(params) is dict
            and _PLAIN_PARAMS.issuperset(params)
            and type(name := params.get("name")) is str
            and type(arguments := params.get("arguments", {})) is dict
            and self._envelope is not None
            and _envelope(params) == self._envelope
        ):
            if name in self._runtime.configuration.never_held:
                return self._read(Request(self._caller, name, arguments, self._client))
            return self._direct.take(frame)
        return None

    async def _read(self, request: Request) -> Json:
        wire = (await self._runtime.call(request)).to_wire()
        if self._envelope:
            wire["resultType"] = "complete"
            wire["_meta"] |= self._stamp
        return {"result": wire}


def _envelope(params: Json) -> Json | None:
    """What says, since 2026-07-28, which revision and client a request is from."""
    if "_meta" not in params:
        return {}
    if not isinstance(meta := params["_meta"], dict):
        return None
    return {key: value for key, value in meta.items() if key.startswith(_RESERVED)}
