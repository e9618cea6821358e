"""One upstream over time: started, restarted, listed and checked against its pins."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from mcp import MCPError
from mcp_types import METHOD_NOT_FOUND

from portvakt import pins
from portvakt.protocol.host import McpHost
from portvakt.protocol.upstream import definitions
from portvakt.protocol.upstream.child import Child
from portvakt.protocol.upstream.link import Link
from portvakt.protocol.upstream.relay import Relay
from portvakt.protocol.upstream.transport import Transport
from portvakt.wrapping import Target
from portvakt_policies.errors import FailedError, PortvaktError, SetupError, UnavailableError
from portvakt_policies.vocabulary import Json

if TYPE_CHECKING:
    from portvakt.runtime import Runtime

logger = logging.getLogger(__name__)

MAX_PAGES = 500
MAX_ITEMS = 10_000
_CONNECT_SECONDS = 120
_LIST_SECONDS = 30
_LONGEST_PAUSE = 30
_HOST_SECONDS = 3
_MAX_NOTICES = 1000
_ANY_HOST: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}


class Upstream:
    def __init__(
        self,
        runtime: "Runtime",
        target: Target,
        on_change: Callable[["Upstream"], None],
        on_notice: Callable[["Upstream", str, Json], Awaitable[None]],
        *,
        one_host: bool,
    ) -> None:
        self.runtime, self.target = runtime, target
        self.link: Link | None = None
        """Set only once its tools have been checked."""
        self.definitions: dict[str, Json] = {}
        self.withheld: dict[str, str] = {}
        self.instructions = ""
        self.host: McpHost | None = None
        """The one host, if this upstream is shown its capabilities."""
        self.host_listens = asyncio.Event()
        """Set once its handshake is over. Ours with the upstream ends earlier."""
        self.subscriptions: dict[str, asyncio.Task[None] | None] = {}
        self.trouble = "It is still starting."
        self._one_host = one_host
        self._on_change, self._on_notice = on_change, on_notice
        self._shown = ""
        self._started = time.monotonic()
        self._met, self._tried, self._wanted = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._first_try = self._tried
        self._notices: deque[tuple[str, Json]] = deque(maxlen=_MAX_NOTICES)
        self._telling: asyncio.Task[None] | None = None
        self._stale = False
        self._checking = asyncio.Lock()
        self._running = asyncio.create_task(self._keep_running())

    def meet(self, host: McpHost) -> None:
        if self._one_host:
            self.host = self.host or host
            self._met.set()
            if host.context.method != "initialize":
                self.host_listens.set()

    def allowed(self, capabilities: Json) -> Json:
        """Those of a host's capabilities that this upstream may use."""
        may = {"elicitation": True, "sampling": self.target.settings.sampling}
        # A mounted server works where the policy says, which a host's roots could widen.
        may["roots"] = self.target.alone
        return {name: value for name, value in capabilities.items() if may.get(name)}

    async def started(self, at_most: float = float("inf")) -> None:
        left = self._started + self.target.settings.startup_wait - time.monotonic()
        await _wait(self._first_try, min(left, at_most))

    async def connected(self) -> Link:
        """A link whose tools are as they were last checked."""
        if self.link is None or self.link.ended.is_set():
            self._wanted.set()
            await _wait(self._tried, max(self.target.settings.startup_wait, 1))
        if self._stale or self._checking.locked():
            await self._check_if_stale()
        if self.link is None or self.link.ended.is_set():
            raise UnavailableError(f"The server {self.target.name} is not running. {self.trouble}")
        return self.link

    async def _keep_running(self) -> None:
        pause, complaint = 0.1, ""
        while True:
            began = time.monotonic()
            link = Link(self._transport(), self._notice, lambda: Relay(self, self.host))
            try:
                await self._serve(link)
            except TimeoutError:
                self.trouble = f"It did not start in {_CONNECT_SECONDS} seconds."
            except MCPError as error:
                self.trouble = f"It refused to start, with error {error.code}."
            except PortvaktError as error:
                self.trouble = str(error)
            except Exception:
                logger.exception("Upstream %s crashed its connection", self.target.name)
                self.trouble = "The server's log has the details."
            finally:
                if self.link is None:
                    self._wanted.clear()
                    self._settle_try()
                self.link = None
                await _uninterrupted(asyncio.create_task(link.close()))
            if self.trouble != complaint:
                logger.warning("%s is not running. %s", self.target.name, self.trouble)
            complaint = self.trouble
            pause = 0.1 if time.monotonic() - began > 10 else min(pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(0.1)
            await _wait(self._wanted, pause)

    def _transport(self) -> Transport:
        if not self.target.settings.url:
            return Child(self.target)
        from portvakt.protocol.upstream.remote import Remote

        return Remote(self.target)

    async def _serve(self, link: Link) -> None:
        if self.target.fault:
            raise SetupError(self.target.fault)
        async with asyncio.timeout(_CONNECT_SECONDS):
            await link.transport.open(link)
            if self._one_host and not self._first_try.is_set():
                await _wait(self._met, _HOST_SECONDS)
            shown = self.allowed(self.host.capabilities if self.host else _ANY_HOST)
            if self.host is not None and not self.host.is_live:
                shown.pop("roots", None)  # Such a host can be asked only during a call.
            self._shown = pins.canonical(shown)
            await link.greet(shown, handshake=self.target.settings.protocol == "auto")
            if link.modern:
                self._listen_for_lists(link)
            await self._check(link)
        self.link = link
        self._wanted.clear()
        self._settle_try()
        for uri in list(self.subscriptions):
            with suppress(MCPError, PortvaktError):
                await self.subscribe(link, uri)
        while not await _wait(link.ended, 0.5):
            if self._stale or (self.withheld and await self._was_accepted()):
                await self.recheck()
        self.trouble = link.why_ended

    def _settle_try(self) -> None:
        self._tried.set()
        self._tried = asyncio.Event()

    async def _was_accepted(self) -> bool:
        waiting = await self.runtime.ledger.read(lambda it: pins.waiting_ids(it, self.target.key))
        return not waiting.issuperset(self.withheld.values())

    def _notice(self, method: str, params: Json) -> None:
        if method != "notifications/tools/list_changed":
            self._notices.append((method, params))
            if self._telling is None or self._telling.done():
                self._telling = asyncio.create_task(self._tell())
        elif not self._stale:
            self._stale = True
            if self.link is not None and not self._checking.locked():
                self.link.spawn(self.recheck())

    async def _tell(self) -> None:
        while self._notices:
            await self._on_notice(self, *self._notices.popleft())

    async def recheck(self) -> None:
        self._stale = True
        with suppress(PortvaktError):
            await self._check_if_stale()

    async def _check_if_stale(self) -> None:
        async with self._checking:
            if self._stale and (link := self.link) is not None:
                try:
                    await self._check(link)
                except (MCPError, PortvaktError):
                    self._stale = True
                    why = f"The server {self.target.name} does not list its tools just now."
                    raise UnavailableError(why) from None

    async def _check(self, link: Link) -> None:
        self._stale = False
        try:
            listed = await self.gather(link, "tools/list", "tools")
        except MCPError as error:
            if link.offers("tools") and error.code != METHOD_NOT_FOUND:
                raise
            listed = []
        offered = definitions.by_name(listed, self.target.name)
        if isinstance(instructions := link.hello.get("instructions"), str) and instructions:
            offered[pins.INSTRUCTIONS] = {"instructions": instructions[:50_000]}
        if offered == self.definitions and not self.withheld and self.link is not None:
            return
        scans = self.runtime.configuration.policy.gate.scanner
        offers = await asyncio.to_thread(definitions.offers, offered, scans=scans)
        withheld = await self.runtime.ledger.commit(
            lambda transaction: pins.review(transaction, self.target.key, self._shown, offers)
        )
        for name in [name for name in withheld if withheld[name] != self.withheld.get(name)]:
            logger.warning(
                "%r of %s is withheld, as new, changed or suspect: see `portvakt pins show %s`.",
                *(name[:100], self.target.name, withheld[name]),
            )
        if (offered, withheld) != (self.definitions, self.withheld):
            self.definitions, self.withheld = offered, withheld
            told = {} if pins.INSTRUCTIONS in withheld else offered.get(pins.INSTRUCTIONS, {})
            self.instructions = told.get("instructions", "")
            self._on_change(self)

    @staticmethod
    async def gather(link: Link, method: str, key: str) -> list[Json]:
        """All the pages of a list."""
        items: list[Json] = []
        cursors: list[object] = []
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                while len(cursors) < MAX_PAGES and len(items) <= MAX_ITEMS:
                    page = await link.request(method, {"cursor": cursors[-1]} if cursors else {})
                    if isinstance(found := page.get(key), list):
                        items += [item for item in found if isinstance(item, dict)]
                    if not (cursor := page.get("nextCursor")) or cursor in cursors:
                        return items
                    cursors.append(cursor)
        except TimeoutError:
            raise UnavailableError(f"It did not answer {method} in time.") from None
        raise FailedError(f"It lists over {MAX_ITEMS} {key}, or over {MAX_PAGES} pages of them.")

    def _listen_for_lists(self, link: Link) -> None:
        kinds = ("tools", "prompts", "resources")
        wanted = {f"{it}ListChanged": True for it in kinds if link.offers(it, "listChanged")}
        if wanted:
            link.spawn(_listen(link, wanted))

    async def subscribe(self, link: Link, uri: str) -> None:
        if uri not in self.subscriptions and len(self.subscriptions) >= MAX_ITEMS // 10:
            raise FailedError("Too many resources are being watched. Unsubscribe from some.")
        if not link.modern:
            await link.request("resources/subscribe", {"uri": uri}, None, _LIST_SECONDS)
            self.subscriptions[uri] = None
        elif (task := self.subscriptions.get(uri)) is None or task.done():
            self.subscriptions[uri] = link.spawn(_listen(link, {"resourceSubscriptions": [uri]}))

    async def unsubscribe(self, link: Link, uri: str) -> None:
        if task := self.subscriptions.pop(uri, None):
            task.cancel()
        elif not link.modern:
            await link.request("resources/unsubscribe", {"uri": uri}, None, _LIST_SECONDS)

    async def close(self) -> None:
        self._running.cancel()
        if self._telling is not None:
            self._telling.cancel()
        await asyncio.wait([self._running])


async def _listen(link: Link, wanted: Mapping[str, object]) -> None:
    with suppress(MCPError):
        while not link.ended.is_set():
            with suppress(PortvaktError):
                await link.request("subscriptions/listen", {"notifications": wanted})
            await asyncio.sleep(1)


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    return event.is_set()


async def _uninterrupted(task: "asyncio.Task[None]") -> None:
    try:
        await asyncio.shield(task)
    finally:
        await task
