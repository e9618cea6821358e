"""The console that a server starts: one for each home, which opens pages until it is long idle."""

import asyncio
import sys
import time

from portvakt.console.screen import QUIET_SECONDS, Mark, Screen
from portvakt.home import Home

_LINK_SECONDS = 120
_POLL_SECONDS = 0.2


def main(idle_seconds: float) -> None:
    screen = Screen(Home.find())
    # A server holds the lock for a moment to see whether it is taken.
    deadline = time.monotonic() + 2
    while not screen.claim():
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    asyncio.run(_serve(screen, idle_seconds))


async def _serve(screen: Screen, idle_seconds: float) -> None:
    from portvakt.console.inbox import count_held
    from portvakt.console.local import LocalConsole
    from portvakt.state import State

    with State() as state:
        console = LocalConsole(state)
        serving = asyncio.create_task(console.serve())
        answered_elsewhere = woke = 0.0
        while not serving.done() and screen.folder.exists():
            if not screen.has_page and not screen.just_opened:
                asked = screen.is_unanswered(Mark.ASKED) and screen.age(Mark.ASKED) < QUIET_SECONDS
                wished = screen.when(Mark.HELD)
                held = wished != answered_elsewhere and screen.is_unanswered(Mark.HELD)
                if asked or (held and state.read(count_held)):
                    console.show(console.one_time_link(_LINK_SECONDS))
                elif held:
                    answered_elsewhere = wished
            if min(time.time() - woke, *map(screen.age, Mark)) > idle_seconds:
                break
            before = time.time()
            await asyncio.sleep(_POLL_SECONDS)
            # A page that was open when the machine went to sleep has yet to report again.
            if time.time() - before > QUIET_SECONDS:
                woke = time.time()
        screen.release()
        console.server.should_exit = True
        await serving


if __name__ == "__main__":
    main(float(sys.argv[1]))
