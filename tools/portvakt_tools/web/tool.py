"""The `fetch_url` tool."""

import asyncio
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field

from portvakt_policies.errors import FailedError
from portvakt_policies.sections.web import Web
from portvakt_policies.vocabulary import Effect, Facts, Trust
from portvakt_tools.contract import Context, Masks, Plan, Result
from portvakt_tools.typed import TypedTool
from portvakt_tools.web import urls
from portvakt_tools.web.addresses import AddressGuard, Resolver, system_resolver
from portvakt_tools.web.paging import Document, PagedArguments
from portvakt_tools.web.recent import Recent
from portvakt_tools.web.urls import MAX_URL_LENGTH, Url

if TYPE_CHECKING:
    from portvakt_tools.web.visit import Visitor

_CACHED_CHARACTERS = 10_000_000
_FETCHES_AT_ONCE = 8


class FetchArguments(PagedArguments):
    url: str = Field(max_length=MAX_URL_LENGTH, description="A whole http or https URL.")
    raw: bool = Field(default=False, description="Return HTML as it came, not as Markdown.")


Work = tuple[Url, FetchArguments]


class FetchUrl(TypedTool[FetchArguments, Work]):
    name = "fetch_url"
    description = (
        "Read a web page as Markdown, or another text file from the web. Long text comes in "
        "parts. A redirect to another site is returned for you to fetch in a new call."
    )
    permission = "web.fetch"
    effect = Effect.FETCH
    trust = Trust.OPEN
    arguments = FetchArguments

    def __init__(self, settings: Web, masks: Masks, resolve: Resolver = system_resolver) -> None:
        self._settings = settings
        self._masks = masks
        self._guard = AddressGuard(settings.private_hosts, resolve)
        self._documents: Recent[Document] = Recent(_CACHED_CHARACTERS)
        self._turns = asyncio.Semaphore(_FETCHES_AT_ONCE)

    async def plan(self, arguments: FetchArguments, context: Context) -> Plan[Work]:
        url = urls.parse(arguments.url)
        self._guard.check_literal(url)
        return Plan(Facts(Effect.FETCH, urls=(str(url),)), (url, arguments), f"Fetch {url}")

    async def preview(self, plan: Plan[Work]) -> str:
        return f"GET {plan.work[0]}"

    async def apply(self, plan: Plan[Work], context: Context) -> Result:
        url, arguments = plan.work
        key = (url, arguments.raw, context.customer)
        if arguments.start_index and (kept := self._documents.get(key)):
            return kept.page(arguments)
        try:
            async with asyncio.timeout(self._settings.timeout), self._turns:
                found = await self._fetch(url, raw=arguments.raw)
        except TimeoutError:
            raise FailedError(
                f"The fetch timed out after {self._settings.timeout:g} s. Try later; "
                "the operator can raise timeout in the policy's [web] table."
            ) from None
        if isinstance(found, Url):
            return Result(
                self._masks.mask(str(found)),
                note="The page redirects to this address on another origin, which was not "
                "contacted. To follow it, call fetch_url with that address.",
                source=str(url),
                masked=True,
            )
        self._documents.put(key, found, len(found.masked_text))
        if arguments.start_index:
            again = "The page was downloaded anew, and may have changed since an earlier part."
            found = replace(found, notes=(*found.notes, again))
        return found.page(arguments)

    @cached_property
    def _visitor(self) -> "Visitor":
        from portvakt_tools.web.visit import Visitor  # Slow to import.

        return Visitor(self._settings, self._guard)

    async def _fetch(self, url: Url, *, raw: bool) -> Document | Url:
        from portvakt_tools.web.pages import document_of

        answer = await self._visitor.visit(url)
        if isinstance(answer, Url):
            return answer
        return await asyncio.to_thread(document_of, answer, str(url), self._masks, raw=raw)
