"""The wrapped calls that take the stdio shortcut.

After a handshake, all that a call may need of its host belongs to the connection, so the context of
one call can serve those that follow.
"""

import asyncio
from dataclasses import replace

import anyio

from portvakt.middleware.call import Request
from portvakt.protocol.host import McpHost, RefusalError, result_of
from portvakt.protocol.shortcut import Work
from portvakt.protocol.upstream.tools import WrappedTool
from portvakt.runtime import Runtime
from portvakt_policies.vocabulary import Json


class _ConnectedHost(McpHost):
    __slots__ = ("token",)
    token: str | int | None

    @property
    def is_reachable(self) -> bool:
        return True

    async def progress(self, done: float, total: float | None, message: str | None) -> None:
        if self.token is not None:
            await self.context.session.send_progress_notification(self.token, done, total, message)


class Direct:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.model: McpHost | None = None
        """The host of a call that the SDK has answered on this connection."""

    def take(self, frame: Json) -> Work | None:
        model, params = self.model, frame["params"]
        name, arguments, meta = params["name"], params.get("arguments"), params.get("_meta", {})
        if (
            model is None
            or not isinstance(self._runtime.configuration.tools.get(name), WrappedTool)
            or type(meta.get("progressToken", "")) not in (int, str)
        ):
            return None
        context = replace(model.context, params=params, request_id=frame["id"])
        host = _ConnectedHost(context, model.caller)
        host.token = meta.get("progressToken")
        return self._answer(host, Request(host.caller, name, arguments, host.client, host))

    async def _answer(self, host: _ConnectedHost, request: Request) -> Json:
        # A task's own cancellation would go through the shields around an action's records.
        scope = anyio.CancelScope()
        call = asyncio.create_task(self._call(scope, host, request))
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            scope.cancel()
            await call
            raise
        finally:
            host.token = None

    async def _call(self, scope: anyio.CancelScope, host: McpHost, request: Request) -> Json:
        with scope:
            try:
                result = result_of(await self._runtime.call(request), host.context.protocol_version)
            except RefusalError as refusal:
                return {"error": refusal.error.model_dump(exclude_none=True)}
            del result["resultType"]
            return {"result": result}
        return {}
