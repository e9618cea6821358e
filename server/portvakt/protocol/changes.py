"""Telling hosts that a list has changed, in either protocol generation."""

from collections import OrderedDict
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp_types import SubscriptionsListenRequestParams
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from portvakt.runtime import Runtime

_MAX_FOLLOWERS = 2000


class Changes:
    def __init__(self, runtime: Runtime, server: Server[Any]) -> None:
        self.bus = InMemorySubscriptionBus()
        self._followers: OrderedDict[int, ServerSession] = OrderedDict()
        listen = ListenHandler(self.bus)
        server.add_request_handler("subscriptions/listen", SubscriptionsListenRequestParams, listen)
        runtime.on_tools_changed.append(lambda: runtime.start_soon(self._tools_changed))

    def follow(self, context: ServerRequestContext[Any, Any]) -> None:
        """Older hosts do not subscribe: whoever has asked for a list is told."""
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            # The SDK makes a session for each request. What lasts is the handshake's parameters.
            self._followers[id(context.session.client_params)] = context.session
            if len(self._followers) > _MAX_FOLLOWERS:
                self._followers.popitem(last=False)

    async def _tools_changed(self) -> None:
        await self.bus.publish(ToolsListChanged())
        for session in list(self._followers.values()):
            await session.send_tool_list_changed()
