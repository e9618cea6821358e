"""Calls on the stdio shortcut that may have to reach their host.

After a handshake, all that a call may need of its host belongs to the connection, so the context of
one call can serve those that follow.
"""

import asyncio
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

import anyio
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from portvakt.middleware.call import Request
from portvakt.protocol.host import McpHost, RefusalError, result_of
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller
from portvakt_policies.vocabulary import Json

Work = Coroutine[Any, Any, Json]
"""Gives a response's `result` or `error`."""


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
    def __init__(self, runtime: Runtime, caller: Caller) -> None:
        self._runtime, self._caller = runtime, caller
        self._model: McpHost | None = None
        """The host of a call that the SDK has answered on this connection."""

    async def learn(
        self, ctx: ServerRequestContext[Any, Any], call_next: CallNext
    ) -> HandlerResult:
        """A middleware of the SDK's."""
        result = await call_next(ctx)
        if ctx.method == "tools/call" and (host := McpHost(ctx, self._caller)).is_live:
            self._model = self._model or host
        return result

    def take(self, frame: Json) -> Work | None:
        model, params = self._model, frame["params"]
        name, arguments, meta = params["name"], params.get("arguments"), params.get("_meta", {})
        if (
            model is None
            or (tool := self._runtime.configuration.tools.get(name)) is None
            or not tool.listed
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
