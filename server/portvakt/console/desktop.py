"""A stdio server's side of the console: getting it onto the person's screen.

A server only leaves a mark and sees that a console is running. That process makes the link and
hands it to the browser, so no link is ever in a process that talks to a model.
"""

import sys
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from portvakt.actions.action import Action
from portvakt.actions.decisions import Approver, objection
from portvakt.console.screen import (
    QUIET_SECONDS,
    Mark,
    Screen,
    detach,
    obstacle,
    seeks_desktop,
    with_desktop,
)
from portvakt.home import Home
from portvakt.state import os_user
from portvakt_policies.errors import DeniedError, FailedError
from portvakt_policies.sections.console import Console
from portvakt_policies.vocabulary import Trust
from portvakt_tools.contract import AnyTool, Context, Plan, Result
from portvakt_tools.typed import Arguments, ReadTool

if TYPE_CHECKING:
    from portvakt.runtime import Runtime

_START_SECONDS = 15
_BY_HAND = "The user can open it with `portvakt console`."


class _Summoner:
    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._home = home
        self._environment = {**environment, "PORTVAKT_HOME": str(home.root)}
        self._environment.pop("PORTVAKT_TOKEN", None)
        self._turn = threading.Lock()
        self._started = 0.0

    def summon(self, wish: Mark, settings: Console) -> str | None:
        """Returns why nothing can be shown, if that is so."""
        environment = with_desktop(self._environment)
        if why := obstacle(environment):
            return why
        with self._turn:
            screen = Screen(self._home)
            screen.mark(wish)
            if screen.has_page:
                screen.notify(environment)
            elif screen.claim():
                screen.release()
                self._start(screen, settings, environment)
        return None

    def _start(self, screen: Screen, settings: Console, environment: Mapping[str, str]) -> None:
        starting = time.time() - self._started < _START_SECONDS
        if not starting or screen.when(Mark.OPENED) > self._started:
            self._started = time.time()
            command = [sys.executable, "-P", "-m", "portvakt.console.background"]
            detach([*command, str(settings.exit_when_idle)], environment, self._home.root)


def attach(runtime: "Runtime") -> None:
    """Show the person a held call that the host cannot ask about."""
    state = runtime.state
    if obstacle(state.environment) and not seeks_desktop(state.environment):
        return
    summoner = _Summoner(state.home, state.environment)

    def show(action: Action) -> None:
        settings = runtime.configuration.policy.console
        # Whoever sits at this screen is the host's user, and gets no more say than in the host.
        if settings.open_when_held and not objection(action, Approver(os_user(), "host")):
            runtime.start_soon(to_thread.run_sync, summoner.summon, Mark.HELD, settings)

    runtime.on_unasked.append(show)


class NoArguments(Arguments):
    pass


class OpenConsole(ReadTool[NoArguments]):
    name = "open_console"
    description = (
        "Open Portvakt's console in the user's browser, where they can approve held calls, see "
        "what was done and undo it. You cannot see or use it yourself."
    )
    permission = "console.open"
    trust = Trust.OWN
    arguments = NoArguments

    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._home = home
        self._summoner = _Summoner(home, environment)

    async def apply(self, plan: Plan[NoArguments], context: Context) -> Result:
        screen = Screen(self._home)
        was_open = screen.has_page
        if not was_open and (screen.just_opened or screen.age(Mark.ASKED) < QUIET_SECONDS):
            raise DeniedError(
                "The console was opened less than a minute ago. Ask the user to look for the "
                "Portvakt tab in their browser.",
                rule="console-rate",
            )
        if why := await to_thread.run_sync(self._summoner.summon, Mark.ASKED, Console()):
            raise FailedError(f"The console was not opened, since {why}. {_BY_HAND}")
        if was_open:
            return Result("The console is already open: it is the Portvakt tab in the browser.")
        with anyio.move_on_after(_START_SECONDS):
            while not (screen.just_opened or screen.has_page):
                await anyio.sleep(0.1)
            return Result("The user's browser has been told to open the console.")
        raise FailedError(f"The console did not start. {_BY_HAND}")


def tools(home: Home, environment: Mapping[str, str]) -> list[AnyTool]:
    return [OpenConsole(home, environment)]
