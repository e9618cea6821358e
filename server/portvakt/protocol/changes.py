"""Telling hosts that a list has changed, in either protocol generation."""

from collections import OrderedDict
from typing import Any, Literal

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ResourceUpdated,
    ToolsListChanged,
)
from mcp_types import SubscriptionsListenRequestParams
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from portvakt.protocol.conversations import Conversations
from portvakt.runtime import Runtime

_MAX_FOLLOWERS = 2000
_Subject = Literal["tools", "prompts", "resources", "resource"]


class Changes:
    def __init__(self, runtime: Runtime, server: Server[Any]) -> None:
        self.bus = InMemorySubscriptionBus()
        self._followers: OrderedDict[int, ServerSession] = OrderedDict()
        self._watchers: dict[str, dict[int, ServerSession]] = {}
        self._runtime = runtime
        self._coming: set[tuple[_Subject, str]] = set()
        self.conversations = Conversations(runtime)
        listen = ListenHandler(self.bus)
        server.add_request_handler("subscriptions/listen", SubscriptionsListenRequestParams, listen)
        runtime.on_tools_changed.append(lambda: self.announce("tools"))

    def follow(self, context: ServerRequestContext[Any, Any]) -> None:
        """Older hosts do not subscribe: whoever has asked for a list is told."""
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            # The SDK makes a session for each request. What lasts is the handshake's parameters.
            self._followers[id(context.session.client_params)] = context.session
            if len(self._followers) > _MAX_FOLLOWERS:
                self._followers.popitem(last=False)

    def watch(self, context: ServerRequestContext[Any, Any], uri: str) -> None:
        watchers = self._watchers.setdefault(uri, {})
        watchers[id(context.session.client_params)] = context.session
        if len(watchers) > _MAX_FOLLOWERS:
            del watchers[next(iter(watchers))]

    def unwatch(self, context: ServerRequestContext[Any, Any], uri: str) -> bool:
        """Returns whether this host was the last to watch it."""
        watchers = self._watchers.get(uri, {})
        if watchers.pop(id(context.session.client_params), None) is None or watchers:
            return False
        del self._watchers[uri]
        return True

    def announce(self, subject: _Subject, uri: str = "") -> None:
        """A burst of the same news is told once."""
        if (subject, uri) not in self._coming:
            self._coming.add((subject, uri))
            self._runtime.start_soon(self._tell, subject, uri)

    async def _tell(self, subject: _Subject, uri: str) -> None:
        self._coming.discard((subject, uri))
        if subject == "resource":
            await self.bus.publish(ResourceUpdated(uri))
            for session in list(self._watchers.get(uri, {}).values()):
                await session.send_resource_updated(uri)
            return
        notices: dict[str, tuple[Any, Any]] = {
            "tools": (ToolsListChanged(), ServerSession.send_tool_list_changed),
            "prompts": (PromptsListChanged(), ServerSession.send_prompt_list_changed),
            "resources": (ResourcesListChanged(), ServerSession.send_resource_list_changed),
        }
        event, send = notices[subject]
        followers = list(self._followers.values())
        await self.bus.publish(event)
        for session in followers:
            await send(session)
