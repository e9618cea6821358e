"""The console on this machine, for its OS user."""

import secrets
import socket
import threading
import webbrowser

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Router

from portvakt.console import passes
from portvakt.console.app import build_app
from portvakt.console.passes import Kind, Person, Role
from portvakt.console.screen import Mark, Screen
from portvakt.console.shield import HEADERS
from portvakt.state import State, os_user
from portvakt_policies.errors import SetupError
from portvakt_policies.sections.console import Console

_SIGN_IN_SECONDS = 30 * 86400
_ELSEWHERE = "Ask your assistant to open the Portvakt console, or run `portvakt console`."


class LocalConsole:
    def __init__(self, state: State, port: int = 0) -> None:
        self._state, self._screen = state, Screen(state.home)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise SetupError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from error
        # Browsers send a cookie to every port of a host. Under a path that only we know, other
        # programs on this machine never get ours.
        prefix = f"/{secrets.token_urlsafe(12)}"
        self.address = f"http://127.0.0.1:{self._socket.getsockname()[1]}{prefix}"
        settings = Console(sign_in_lasts=_SIGN_IN_SECONDS)
        pages = build_app(state, settings, base_url=self.address, screen=self._screen)
        app = Router([Mount(prefix, pages)], default=PlainTextResponse(_ELSEWHERE, 401, HEADERS))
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
