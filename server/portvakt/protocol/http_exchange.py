"""One HTTP request's answer: plain JSON if that will do, and otherwise a stream of events."""

import asyncio
import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import anyio
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from starlette.requests import Request

from portvakt.protocol import frames
from portvakt.team.door import Visit
from portvakt_policies.vocabulary import Json

if TYPE_CHECKING:
    from portvakt.protocol.http_sessions import Conversation

CALLER = "portvakt.caller"
SLOW_SECONDS = 0.2
_CHECK_SECONDS = 2
_PING_SECONDS = 15
_STALL_SECONDS = 10
_JSON = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
_EVENTS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def message(method: str, params: Mapping[str, Any] | None) -> Json:
    return {"jsonrpc": "2.0", "method": method} | ({} if params is None else {"params": params})


class Exchange:
    """It is also the SDK's `DispatchContext`: the way back to the host during a request."""

    def __init__(self, visit: Visit, frame: Json, conversation: "Conversation | None") -> None:
        self.visit, self.conversation = visit, conversation
        self.request_id = frame.get("id")
        self.headers: list[tuple[bytes, bytes]] = []
        self.work = anyio.CancelScope()
        self.endless = False
        """Whether it is a stream that goes on until somebody ends it."""
        self.takes_events = accepts(visit.headers, "text/event-stream")
        self._params = frame.get("params")
        self._streaming = self._over = False
        self._watching: asyncio.Task[None] | None = None
        visit.scope[CALLER] = visit.caller
        self.message_metadata = ServerMessageMetadata(request_context=Request(visit.scope))

    def __enter__(self) -> None:
        # Most calls are over before watching them would be worth a task.
        self._timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._begin_watching)

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        if self._watching is not None:
            self._watching.cancel()

    def _begin_watching(self) -> None:
        self.visit.turn.fall_behind()
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        pinged = time.monotonic()
        while not self._over:
            with anyio.move_on_after(_CHECK_SECONDS):
                await self.visit.receive()  # The body has been read, so this is the hang-up.
                self._over = True
                break
            if self.endless and not await self.visit.still_welcome():
                break
            if time.monotonic() - pinged > _PING_SECONDS:
                pinged = time.monotonic()
                await self._write(b": ping\n\n")
        # Hanging up cancels a request only from 2026-07-28 on.
        if self.endless or self.conversation is None:
            self.work.cancel()

    @property
    def is_open(self) -> bool:
        return self.takes_events and not self._over

    async def open_stream(self) -> None:
        await self._write(b": open\n\n")

    async def emit(self, frame: Json) -> None:
        await self._write(_event(frame))

    async def _write(self, data: bytes) -> None:
        if not self.is_open:
            return
        self.visit.turn.end()
        # A host that has stopped reading must not hold up whoever is telling all hosts something.
        with anyio.move_on_after(_STALL_SECONDS) as patience:
            if not self._streaming:
                self._streaming = True
                await self._start(200, _EVENTS)
            await self.visit.send({"type": "http.response.body", "body": data, "more_body": True})
        self._over = self._over or patience.cancelled_caught

    async def finish(self, frame: Json | list[Json] | None, status: int = 200) -> None:
        self._over = True
        if self._streaming:
            body = _event(frame) if frame else b""
        else:
            body = frames.encode(frame) if frame else b""  # type: ignore[arg-type]
            length = (b"content-length", b"%d" % len(body))
            await self._start(status, [*_JSON, length] if body else [length])
        await self.visit.send({"type": "http.response.body", "body": body})

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        start = {"type": "http.response.start", "status": status, "headers": headers + self.headers}
        await self.visit.send(start)

    @property
    def transport(self) -> TransportContext:
        return TransportContext(
            kind="streamable-http",
            can_send_request=self.can_send_request,
            headers=self.visit.headers,
        )

    @property
    def can_send_request(self) -> bool:
        conversation = self.conversation
        return conversation is not None and (self.is_open or conversation.stream is not None)

    @cached_property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> Json:
        if self.conversation is None:
            raise NoBackChannelError(method)
        return await self.conversation.send_raw_request(method, params, opts, self)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        await self.emit(message(method, params))

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        self.visit.turn.end()  # This is how a held call shows that it only waits.
        if (token := progress_token_from_params(self._params)) is not None:
            told = {"progressToken": token, "progress": progress, "total": total}
            told["message"] = message
            known = {name: value for name, value in told.items() if value is not None}
            await self.notify("notifications/progress", known)


def accepts(headers: Mapping[str, str], kind: str) -> bool:
    offered = headers.get("accept", "*/*").lower()
    return kind in offered or "*/*" in offered or f"{kind.partition('/')[0]}/*" in offered


def _event(frame: Any) -> bytes:
    return b"event: message\ndata: " + frames.encode(frame) + b"\n"
