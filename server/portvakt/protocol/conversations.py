"""Calls that wait here while their host, which answers by calling again, asks its user.

The call itself is made once. So there is one approval and one effect, however many rounds it takes.
"""

import asyncio
import os

import anyio
from mcp import MCPError
from mcp_types import INVALID_PARAMS

from portvakt.middleware.call import Reply, Request
from portvakt.protocol.host import McpHost, Question
from portvakt.runtime import Runtime
from portvakt_policies.vocabulary import Json

_STATE = "portvakt-relay-"
_OPEN_SECONDS = 15 * 60
_MAX_OPEN = 1000


class _Conversation:
    def __init__(self, host: McpHost, request: Request) -> None:
        self.host, self.request = host, request
        self.scope = anyio.CancelScope()
        self.turns: asyncio.Queue[Reply | tuple[Json, asyncio.Future[Json]] | None] = (
            asyncio.Queue()
        )
        self.answer: asyncio.Future[Json] | None = None
        self.expiry: asyncio.TimerHandle | None = None

    async def run(self, runtime: Runtime) -> None:
        reply = None
        self.host.by_retry = self._ask
        try:
            with self.scope:
                reply = await runtime.call(self.request)
        finally:
            self.host.by_retry = None
            self.turns.put_nowait(reply)

    async def _ask(self, requests: Json) -> Json:
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.turns.put_nowait((requests, answer))
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                return await answer
        except TimeoutError:
            raise MCPError(INVALID_PARAMS, "The host did not answer.") from None


class Conversations:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: dict[str, _Conversation] = {}

    async def call(self, host: McpHost, request: Request) -> Reply | Question:
        params = host.context.params or {}
        if str(state := params.get("requestState")).startswith(_STATE):
            talk = self._open.get(str(state))
            if talk is None or (talk.request.caller, talk.request.tool) != (
                host.caller,
                request.tool,
            ):
                raise MCPError(INVALID_PARAMS, "That question is no longer open. Call anew.")
            del self._open[str(state)]
            talk.host.current = host.context
            if talk.expiry is not None:
                talk.expiry.cancel()
            if talk.answer is not None and not talk.answer.done():
                talk.answer.set_result(params.get("inputResponses") or {})
        elif host.is_live or not host.capabilities or len(self._open) >= _MAX_OPEN:
            return await self._runtime.call(request)
        else:
            talk = _Conversation(host, request)
            self._runtime.start_soon(talk.run, self._runtime)
        try:
            turn = await talk.turns.get()
        except BaseException:
            talk.scope.cancel()
            raise
        if turn is None:
            raise MCPError(INVALID_PARAMS, "The call was cancelled.")
        if isinstance(turn, Reply):
            return turn
        requests, talk.answer = turn
        self._open[state := _STATE + os.urandom(16).hex()] = talk
        talk.expiry = asyncio.get_running_loop().call_later(_OPEN_SECONDS, self._open.pop, state)
        return Question(state, requests)
