"""All the upstreams of a process, and the tools that they bring to it."""

import asyncio
import logging
from collections import Counter
from typing import TYPE_CHECKING

import anyio
import jsonschema_rs

from portvakt import pins
from portvakt.protocol.changes import Changes
from portvakt.protocol.upstream import catalogue, definitions
from portvakt.protocol.upstream.catalogue import Catalogue
from portvakt.protocol.upstream.facts import Surveyor
from portvakt.protocol.upstream.relay import Relay
from portvakt.protocol.upstream.tools import WithheldTool, WrappedTool
from portvakt.protocol.upstream.upstream import Upstream
from portvakt.wrapping import Target, Wrapped, targets
from portvakt_policies.errors import SetupError
from portvakt_policies.vocabulary import Json
from portvakt_tools.contract import AnyTool

if TYPE_CHECKING:
    from portvakt.configuration import Configuration
    from portvakt.runtime import Runtime

logger = logging.getLogger(__name__)

_RECHECK_SECONDS = 2
_UNUSABLE = (ValueError, TypeError, AttributeError, RecursionError, jsonschema_rs.ReferencingError)


class Mounts:
    def __init__(
        self,
        runtime: "Runtime",
        changes: Changes | None,
        wrapped: Wrapped | None,
        *,
        one_host: bool,
    ) -> None:
        self.runtime, self._changes, self._wrapped = runtime, changes, wrapped
        self.one_host = one_host and wrapped is not None
        self.upstreams: dict[str, Upstream] = {}
        self.catalogues: dict[str, Catalogue] = {}
        self._followed: Configuration | None = None
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def alone(self) -> Upstream | None:
        return self.upstreams.get(self._wrapped.name) if self._wrapped else None

    def follow_policy(self) -> None:
        configuration, first = self.runtime.configuration, self._followed is None
        if configuration is self._followed:
            return
        self._followed = configuration
        wanted = {target.name: target for target in targets(configuration, self._wrapped)}
        if first and self._wrapped:
            _check_start(wanted[self._wrapped.name])
        for name, upstream in list(self.upstreams.items()):
            if name not in wanted or _connection(wanted[name]) != _connection(upstream.target):
                self._closing.add(task := asyncio.create_task(self.upstreams.pop(name).close()))
                task.add_done_callback(self._closing.discard)
                self.runtime.offer(name, [])
        for name, target in wanted.items():
            if name not in self.upstreams:
                self.catalogues[name] = Catalogue()
                self.upstreams[name] = Upstream(
                    self.runtime, target, self._offer, self._pass_on, one_host=self.one_host
                )
            self.upstreams[name].target = target
            self._offer(self.upstreams[name])

    def _offer(self, upstream: Upstream) -> None:
        configuration, target = self.runtime.configuration, upstream.target
        if self.upstreams.get(target.name) is not upstream:
            return
        surveyor = Surveyor(target, configuration.supplies.protected)
        own_names = [name for name in upstream.definitions if name != pins.INSTRUCTIONS]
        earlier = {tool.name for tool in configuration.offered.get(target.name, ())}
        uses = Counter(definitions.public_name(target, name) for name in own_names)
        uses.update(configuration.tools.keys() - earlier)
        tools: list[AnyTool] = []
        for name in own_names:
            if uses[public := definitions.public_name(target, name)] > 1:
                definitions.set_aside(target.name, name, f"another tool is named {public} too.")
            else:
                tools.append(_tool(upstream, surveyor, name, public))
        tools += catalogue.tools_of(upstream, surveyor, self.catalogues[target.name])
        self.runtime.offer(target.name, tools)
        self._warn_of_misspellings(upstream)

    def _warn_of_misspellings(self, upstream: Upstream) -> None:
        """Only now can we tell that a rule or label names no tool."""
        name, labelled = upstream.target.name, upstream.target.settings.tools
        for tool in labelled if upstream.definitions else ():
            if tool not in upstream.definitions and not set(tool) & set("*?["):
                logger.warning("upstreams.%s.tools: the server has no tool %r.", name, tool)
        if all(each.definitions and not each.withheld for each in self.upstreams.values()):
            try:
                self.runtime.configuration.check_names(complete=True)
            except SetupError as error:
                logger.warning("%s", error)

    async def _pass_on(self, upstream: Upstream, method: str, params: Json) -> None:
        changes = self._changes
        if changes is None:
            return
        if method == "notifications/prompts/list_changed":
            changes.announce("prompts")
        elif method == "notifications/resources/list_changed":
            changes.announce("resources")
        elif method == "notifications/resources/updated":
            if isinstance(uri := params.get("uri"), str) and uri in upstream.subscriptions:
                changes.announce("resource", uri)
        elif method == "notifications/elicitation/complete" and upstream.host is not None:
            session = upstream.host.context.session
            await session.send_elicit_complete(str(params.get("elicitationId")))
        elif method == "notifications/message" and upstream.host is not None:
            await Relay(upstream, upstream.host).tell(method, params)

    async def started(self, at_most: float = float("inf")) -> None:
        for upstream in list(self.upstreams.values()):
            await upstream.started(at_most)

    async def recheck(self) -> None:
        """Not every server says when its tools change."""
        checks = [it.link.spawn(it.recheck()) for it in self.upstreams.values() if it.link]
        if checks:
            await asyncio.wait(checks, timeout=_RECHECK_SECONDS)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*self._closing, *(it.close() for it in self.upstreams.values()))


def _check_start(target: Target) -> None:
    """With nothing else to serve, a mistake is best shown where the user looks: as an exit."""
    if target.fault:
        raise SetupError(target.fault)
    if target.settings.command:
        target.program()


def _connection(target: Target) -> object:
    return (target.identity, target.fault, target.settings.sampling, target.settings.protocol)


def _tool(upstream: Upstream, surveyor: Surveyor, name: str, public: str) -> AnyTool:
    if change := upstream.withheld.get(name):
        why = (
            "its definition is new, changed or suspect. Tell the user that they can review it in "
            f"`portvakt console`, or with `portvakt pins accept {change}`."
        )
        return WithheldTool(upstream, public, why, "pin")
    try:
        return WrappedTool(upstream, surveyor, upstream.definitions[name])
    except _UNUSABLE as error:
        definitions.set_aside(upstream.target.name, name, str(error)[:300])
        why = "its definition or label cannot be used. The server's log says why."
        return WithheldTool(upstream, public, why, "definition")
