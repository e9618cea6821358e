"""Starting and stopping a server that speaks HTTP."""

import asyncio
import logging
import os
import signal

from starlette.types import ASGIApp

from portvakt import serving
from portvakt.configuration import Options
from portvakt.protocol.http import Endpoint, caller_of
from portvakt.protocol.server import build_server
from portvakt.protocol.upstream import mounted
from portvakt.runtime import Runtime
from portvakt.team import tracing
from portvakt.team.admin import Admin
from portvakt.team.console import MountedConsole
from portvakt.team.door import Door
from portvakt.team.front import Front
from portvakt.team.listener import Listener, listen
from portvakt.team.logs import log_as_json
from portvakt.team.metrics import Metrics
from portvakt.wrapping import Wrapped

logger = logging.getLogger(__name__)


def over_http(options: Options, address: str, *, wrapped: Wrapped | None = None) -> None:
    log_as_json()
    with tracing.exporting(os.environ) as traced:
        serving.run(_serve(options, address, wrapped, traced))


async def _serve(options: Options, address: str, wrapped: Wrapped | None, traced: bool) -> None:
    runtime = Runtime(options)
    socket, url = listen(address, runtime.configuration.policy.team)
    async with runtime:
        server, changes = build_server(runtime, caller_of)
        metrics = Metrics(runtime)
        endpoint = Endpoint(runtime, server, metrics, traced=traced)
        admin, console = Admin(runtime, metrics), MountedConsole(runtime, url)
        mounts: dict[str, ASGIApp] = {"/admin": admin, "/metrics": admin, "/console": console}
        front = Front(runtime, url, Door(runtime, endpoint), metrics, mounts)
        listener = Listener(front, lambda: runtime.configuration.policy.team)

        def stop() -> None:
            logger.info("Stopping.")
            listener.force_exit = front.stopping
            front.stopping = listener.should_exit = True
            # A call that waits for a person is answered now. It stays held, for any replica.
            runtime.approval_wait = 0
            endpoint.end_streams()

        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
        async with mounted(runtime, server, changes, caller_of, wrapped):
            serving.started()
            print(f"{url}/mcp", flush=True)
            logger.info("Serving MCP at %s/mcp", url)
            await listener.serve([socket])
