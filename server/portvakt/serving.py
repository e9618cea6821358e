"""Starting and stopping a server process."""

import gc

# Start-up makes a few hundred thousand objects and no garbage.
gc.disable()

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from portvakt.actions import action as actions
from portvakt.configuration import Options
from portvakt.console import desktop
from portvakt.deployment import missing_worker
from portvakt.home import Home
from portvakt.inert import inert
from portvakt.protocol.pipes import claim_standard_streams
from portvakt.protocol.upstream import mounted
from portvakt.runtime import Runtime
from portvakt.sessions import session as sessions
from portvakt.sessions import tokens
from portvakt.sessions.session import Caller
from portvakt_policies.errors import InvalidError

if TYPE_CHECKING:
    from portvakt.wrapping import Wrapped

__all__ = ["Options", "as_worker", "over_stdio"]

logger = logging.getLogger(__name__)


class _InertFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return inert(super().format(record))


def run(main: Coroutine[Any, Any, None]) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_InertFormatter("portvakt: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    with suppress(KeyboardInterrupt):
        asyncio.run(main)


def started() -> None:
    gc.freeze()
    gc.enable()


def over_stdio(
    options: Options, agent: str | None, customer: str | None, wrapped: "Wrapped | None" = None
) -> None:
    async def main() -> None:
        descriptors = claim_standard_streams()
        at_the_desk = () if wrapped else desktop.tools(Home.find(), os.environ)
        runtime = Runtime(replace(options, tools=[*options.tools, *at_the_desk]))
        caller = _caller(runtime, agent, customer)
        from portvakt.protocol.server import build_server
        from portvakt.protocol.stdio import serve_stdio

        async with runtime:
            server, changes = build_server(runtime, lambda _: caller)
            desktop.attach(runtime)
            async with mounted(runtime, server, changes, lambda _: caller, wrapped, one_host=True):
                started()
                await serve_stdio(server, runtime, caller, descriptors)
            if caller.kind == "token":
                await runtime.ledger.commit(lambda it: tokens.close(it, caller), sync=True)

    run(main())


def _caller(runtime: Runtime, agent: str | None, customer: str | None) -> Caller:
    token = os.environ.get("PORTVAKT_TOKEN")
    if token is None:
        caller = runtime.local_caller(agent, customer)
        tools = runtime.configuration.tools.values()
        if caller.customer is None and any(tool.needs_customer for tool in tools):
            logger.warning("No customer is bound, so their tools are left out. Use --customer ID.")
        return caller
    # An empty token is a token that is not known, never a way to become the OS user.
    caller = Caller.with_token(token)
    session = runtime.state.read(lambda transaction: sessions.find(transaction, caller))
    if session is None:
        logger.warning("PORTVAKT_TOKEN is not a known token, so every call will be refused.")
    elif agent not in (None, session.agent) or customer not in (None, session.customer):
        raise InvalidError(
            "PORTVAKT_TOKEN is for another agent or customer. Leave those options out."
        )
    return caller


def as_worker(options: Options, *, once: bool) -> None:
    async def main() -> None:
        async with Runtime(options) as runtime, mounted(runtime, wait=once):
            started()
            _point_to_other_work(runtime)
            if once:
                return await runtime.catch_up()
            stop = asyncio.Event()
            if sys.platform != "win32":
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            print(f"Working for deployment {runtime.configuration.deployment.id}.", file=sys.stderr)
            await stop.wait()
        return None

    run(main())


def _point_to_other_work(runtime: Runtime) -> None:
    """A worker given other folders or back ends than the server would do nothing, silently."""
    waiting = runtime.state.read(actions.unfinished)
    others = {action.deployment for action in waiting if action.state is actions.Stage.STAGED}
    for other in others - {runtime.configuration.deployment.id}:
        if command := missing_worker(runtime.state.database, other):
            logger.warning("Calls of another deployment are waiting. For those, run: %s", command)
