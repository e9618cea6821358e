"""An upstream over HTTP."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import PARSE_ERROR, JSONRPCError, JSONRPCResponse, jsonrpc_message_adapter

from portvakt.protocol.frames import MAX_FRAME_BYTES
from portvakt.protocol.upstream.transport import Receiver
from portvakt.wrapping import Target
from portvakt_policies.errors import (
    FailedError,
    PortvaktError,
    UnavailableError,
    UnknownOutcomeError,
)
from portvakt_policies.vocabulary import Json

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


class _BadResponseError(httpx2.RequestError):
    """The SDK reports this kind for one request, and keeps the connection."""

    def __init__(self, meaning: PortvaktError) -> None:
        super().__init__(str(meaning))
        self.meaning = meaning


class Remote:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._outgoing: Any = None
        self._scope = anyio.CancelScope()
        self._running: asyncio.Task[None] | None = None

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver
        opened = asyncio.Event()
        self._running = asyncio.create_task(self._run(opened))
        await opened.wait()

    async def _run(self, opened: asyncio.Event) -> None:
        url, headers = self._target.settings.url or "", dict(self._target.headers)
        client = httpx2.AsyncClient(
            headers=headers,
            timeout=httpx2.Timeout(30, read=None),
            # Servers drop an idle connection after 5 seconds, and a write sent just then is lost.
            limits=httpx2.Limits(
                max_connections=None, max_keepalive_connections=256, keepalive_expiry=3
            ),
            event_hooks={"response": [_check_response]},
        )
        streams: Any = (
            sse_client(url, httpx_client_factory=lambda *_, **__: client)
            if urlsplit(url).path.rstrip("/").endswith("/sse")
            else streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=MAX_FRAME_BYTES,
                keep_open_on_network_error=True,
            )
        )
        why = "The connection ended."
        try:
            async with streams as (incoming, self._outgoing):
                opened.set()
                with self._scope:
                    async for item in incoming:
                        if isinstance(item, SessionMessage):
                            self._take(item)
        except Exception as error:
            # The library's own words may hold the address, and that may hold a key.
            why = f"The connection failed ({type(error).__name__})."
        finally:
            self._receiver.end(why)
            opened.set()
            await client.aclose()

    def _take(self, item: SessionMessage) -> None:
        message = item.message
        if isinstance(message, JSONRPCResponse):
            return self._receiver.receive({"id": message.id, "result": message.result})
        kind = getattr(item.metadata, "error_type", None)
        if isinstance(message, JSONRPCError) and (kind or _is_unreadable(message)):
            cause = getattr(item.metadata, "cause", None)
            if isinstance(cause, _BadResponseError):
                return self._receiver.fail(message.id, cause.meaning)
            if kind is not SessionNotFoundError and not isinstance(cause, _NEVER_SENT):
                return self._receiver.fail(message.id, UnknownOutcomeError("Its reply was lost."))
            why = "It has forgotten our session." if cause is None else "It cannot be reached."
            self._receiver.fail(message.id, UnavailableError(why))
            return self._receiver.end(why)
        return self._receiver.receive(message.model_dump(by_alias=True, exclude_unset=True))

    async def send(self, frame: Json, headers: Mapping[str, str]) -> None:
        message = jsonrpc_message_adapter.validate_python(frame, by_name=False)
        metadata = ClientMessageMetadata(headers=dict(headers))
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            if self._outgoing is not None:
                await self._outgoing.send(SessionMessage(message, metadata))

    async def close(self) -> None:
        self._scope.cancel()
        if self._running is not None:
            await asyncio.wait([self._running], timeout=1.5)
            self._running.cancel()


def _is_unreadable(message: JSONRPCError) -> bool:
    """The SDK makes these up, with nothing but their wording to tell them from a server's."""
    made_up = ("SSE stream failed", "Unexpected content type", "server answered a request with 202")
    return message.error.code == PARSE_ERROR or message.error.message.startswith(made_up)


async def _check_response(response: httpx2.Response) -> None:
    status, length = response.status_code, response.headers.get("content-length", "")
    if response.request.method != "POST":
        return
    if status in (401, 403):
        raise _BadResponseError(FailedError(f"It answered {status}. Check the headers."))
    if status == 429:
        raise _BadResponseError(UnavailableError("It answered 429: too many requests."))
    if status >= 500:
        raise _BadResponseError(UnknownOutcomeError(f"It answered with HTTP status {status}."))
    if length.isdigit() and int(length) > MAX_FRAME_BYTES:
        why = f"Its reply is over {MAX_FRAME_BYTES >> 20} MiB. Ask for less."
        raise _BadResponseError(UnknownOutcomeError(why))
