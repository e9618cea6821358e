"""The console on this machine, for its OS user."""

import os
import secrets
import socket
import sys
import threading
import webbrowser
from pathlib import Path

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Router
from starlette.types import Receive, Scope, Send

from portvakt.console import passes
from portvakt.console.app import build_app
from portvakt.console.passes import Kind, Person, Role
from portvakt.console.screen import Mark, Screen
from portvakt.console.shield import HEADERS
from portvakt.state import State, os_user
from portvakt_policies.errors import SetupError
from portvakt_policies.sections.console import Console

_SIGN_IN_SECONDS = 30 * 86400
_TURN_AWAY = PlainTextResponse(
    "Ask your assistant to open the Portvakt console, or run `portvakt console`.", 401, HEADERS
)


def _is_another_account(client_port: int, server_port: int) -> bool:
    """Linux shows a browser's command line, and so its link, to everyone. See proc_net(5)."""
    if sys.platform == "linux":
        ports = (f"{client_port:04X}", f"{server_port:04X}")
        return any(
            (row[1][-4:], row[2][-4:]) == ports and int(row[7]) not in (0, os.getuid())
            for table in Path("/proc/self/net").glob("tcp*")
            for row in map(str.split, table.read_text().splitlines()[1:])
        )
    return False


class LocalConsole:
    def __init__(self, state: State, port: int = 0) -> None:
        self._state, self._screen = state, Screen(state.home)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise SetupError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from error
        # asyncio leaves this off on a socket that is handed to it, which costs 40 ms a page.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Browsers send a cookie to every port of a host. Under a path that only we know, other
        # programs on this machine never get ours.
        prefix = f"/{secrets.token_urlsafe(12)}"
        self.address = f"http://127.0.0.1:{self._socket.getsockname()[1]}{prefix}"
        settings = Console(sign_in_lasts=_SIGN_IN_SECONDS)
        pages = build_app(state, settings, base_url=self.address, screen=self._screen)
        router = Router([Mount(prefix, pages)], default=_TURN_AWAY)

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            entering = scope["path"].startswith(f"{prefix}/enter")
            stranger = entering and _is_another_account(scope["client"][1], scope["server"][1])
            await (_TURN_AWAY if stranger else router)(scope, receive, send)

        self.server = uvicorn.Server(
            uvicorn.Config(
                app,
                access_log=False,
                log_level="warning",
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=5,
            )
        )

    def one_time_link(self, seconds: float) -> str:
        person = Person(os_user(), Role.APPROVER)
        secret = self._state.database.write(
            lambda it: passes.issue(it, Kind.ONE_TIME, self.address, person, seconds)
        )
        return passes.link(self.address, secret)

    def show(self, link: str) -> None:
        self._screen.mark(Mark.OPENED)
        # A browser named by BROWSER is waited for.
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()

    async def serve(self) -> None:
        await self.server.serve([self._socket])
