"""The listening socket, and the limits that hold before a request has been read."""

import asyncio
import os
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from portvakt.team.web import VOUCHED
from portvakt_policies.errors import SetupError
from portvakt_policies.sections.mail import is_loopback
from portvakt_policies.sections.team import Team

MAX_HEADER_BYTES = 64 << 10
# Longer than a balancer's, so that it is never we who close a connection about to be reused.
_KEEP_ALIVE_SECONDS = 100
_BACKLOG = 2048


def listen(address: str, settings: Team) -> tuple[socket.socket, str]:
    """The socket, and its URL."""
    host, _, port = address.rpartition(":")
    host = host.strip("[]").lower()
    if not (host and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise SetupError(f"--http {address} is not HOST:PORT. Write it like 127.0.0.1:8000.")
    if not is_loopback(host):
        if not (settings.tls or settings.behind_proxy):
            raise SetupError(
                f"{host} is not a loopback address, so tokens would cross the network in the "
                "clear. Set [team.tls] in the policy, or team.behind_proxy if a proxy ends TLS."
            )
        if not settings.public_url:
            raise SetupError("Set team.public_url in the policy to the address that clients use.")
    if settings.tls:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                settings.tls.certificate_file, settings.tls.key_file, password=""
            )
        except OSError as error:
            raise SetupError(
                f"Cannot load the files in [team.tls]: {error.strerror}. "
                "They must be a PEM certificate and its key, with no passphrase."
            ) from None
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, int(port)), family=family, backlog=_BACKLOG)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SetupError(f"Cannot listen on {address}: {why}. Choose another address.") from None
    name = f"[{host}]" if ":" in host else host
    return listening, f"http{'s' if settings.tls else ''}://{name}:{listening.getsockname()[1]}"


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, settings: Callable[[], Team]) -> None:
        # In order of last use, so that the connection to drop is near the front.
        held: dict[_Connection, None] = {}
        room = _room_for_connections()

        class Connection(_Connection):
            def __init__(self, *arguments: Any, **named: Any) -> None:
                super().__init__(*arguments, **named)
                self.held, self.read_timeout = held, settings().read_timeout
                self.most = min(settings().max_connections, room)

        tls = settings().tls
        super().__init__(
            uvicorn.Config(
                app,
                http=Connection,
                ws="none",
                lifespan="off",
                interface="asgi3",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                backlog=_BACKLOG,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=round(settings().shutdown_grace),
                ssl_certfile=tls.certificate_file if tls else None,
                ssl_keyfile=tls.key_file if tls else None,
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        # Calls that outlasted the grace period are cancelled, and each has that to record.
        if late := self.server_state.tasks:
            await asyncio.wait(late, timeout=2)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn would raise the signal again, before the log has been synced."""
        yield


class _Connection(HttpToolsProtocol):
    """Uvicorn bounds neither headers nor their time, and when full it turns newcomers away."""

    held: "dict[_Connection, None]"
    most: int
    read_timeout: float
    _header_bytes: int | None = 0
    """None while a body is being read."""
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # asyncio does this only for sockets that it made. Without it a reply can wait 40 ms.
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.held[self] = None
        self._close_unless_heard()
        if len(self.held) > self.most:
            spare = next(it for it in self.held if not it._serves_a_known_caller())
            del self.held[spare]
            spare.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.held.pop(self, None)
        self._cancel_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes and not self.transport.is_closing():
            if self._header_bytes > MAX_HEADER_BYTES:
                self.send_400_response("The request's headers are over 64 KiB.")
            elif self._deadline is None:
                self._close_unless_heard()

    def on_headers_complete(self) -> None:
        if len(self.url) + sum(len(a) + len(b) for a, b in self.headers) > MAX_HEADER_BYTES:
            raise ValueError("The headers are too large.")  # The parser answers 400.
        self._header_bytes = None
        self._cancel_deadline()
        if self in self.held:
            self.held[self] = self.held.pop(self)
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._header_bytes is None and self.cycle.response_complete:
            self._close_unless_heard()  # The rest of a refused body is not waited for for ever.

    def _serves_a_known_caller(self) -> bool:
        cycle = self.cycle
        return bool(cycle and not cycle.response_complete and cycle.scope.get(VOUCHED))

    def _close_unless_heard(self) -> None:
        self._cancel_deadline()
        self._deadline = self.loop.call_later(self.read_timeout, self.transport.close)

    def _cancel_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None


def _room_for_connections() -> int:
    """Connections must leave file descriptors for the store and the tools."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, 10_240):
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
    return soft * 3 // 4 if soft > 0 else sys.maxsize
