"""Other MCP servers, behind the same guards."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server

    from portvakt.protocol.changes import Changes
    from portvakt.protocol.server import CallerOf
    from portvakt.protocol.upstream.mounts import Mounts
    from portvakt.runtime import Runtime
    from portvakt.wrapping import Wrapped


@asynccontextmanager
async def mounted(
    runtime: "Runtime",
    server: "Server[Any] | None" = None,
    changes: "Changes | None" = None,
    caller_of: "CallerOf | None" = None,
    wrapped: "Wrapped | None" = None,
    *,
    one_host: bool = False,
    wait: bool = False,
) -> AsyncIterator[None]:
    """Run the wrapped server, or else the policy's upstreams, and follow the policy as it changes.

    Only with `wait` is anything waited for. A worker has no server. With `one_host`, as over
    stdio, a wrapped server is shown that host's capabilities and roots.
    """
    mounts: Mounts | None = None

    def follow_policy() -> None:
        nonlocal mounts
        if mounts is None and (wrapped or runtime.configuration.policy.upstreams):
            from portvakt.protocol.upstream import handlers
            from portvakt.protocol.upstream.mounts import Mounts

            mounts = Mounts(runtime, changes, wrapped, one_host=one_host)
            if server is not None and changes is not None and caller_of is not None:
                handlers.register(mounts, server, changes, caller_of)
        if mounts is not None:
            mounts.follow_policy()

    try:
        follow_policy()
        runtime.on_tools_changed.append(follow_policy)
        if wait and mounts is not None:
            await mounts.started()
        yield
    finally:
        if follow_policy in runtime.on_tools_changed:
            runtime.on_tools_changed.remove(follow_policy)
        if mounts is not None:
            await mounts.close()
