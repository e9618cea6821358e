"""One visit to a site: the look-up, robots.txt and redirects."""

import asyncio
from contextlib import aclosing

from portvakt_policies.errors import DeniedError, FailedError
from portvakt_policies.sections.web import Web
from portvakt_tools.web.addresses import AddressGuard
from portvakt_tools.web.download import MAX_REDIRECTS, Answer, Connection, system_trust
from portvakt_tools.web.robots import Robots
from portvakt_tools.web.urls import Url


class Visitor:
    def __init__(self, settings: Web, guard: AddressGuard) -> None:
        self._settings = settings
        self._guard = guard
        self._robots = Robots(settings.user_agent)

    async def visit(self, url: Url) -> Answer | Url:
        """The origin's last answer, or the URL on another origin that it redirects to."""
        addresses = await self._guard.addresses(url)
        trust = await asyncio.to_thread(system_trust) if url.scheme == "https" else None
        async with aclosing(Connection(addresses, self._settings.user_agent, trust)) as connection:
            for _ in range(MAX_REDIRECTS + 1):
                if self._settings.obey_robots:
                    await self._robots.check(url, connection)
                answer = await connection.get(url, self._settings.max_bytes)
                destination = answer.destination()
                if destination is None:
                    return answer
                if destination.origin != url.origin:
                    return self._worth_a_call(destination)
                url = destination
        raise FailedError(
            f"The page redirects more than {MAX_REDIRECTS} times, perhaps because it needs "
            "cookies. Ask the user to open it, or try another source."
        )

    def _worth_a_call(self, destination: Url) -> Url:
        try:
            self._guard.check_literal(destination)
        except DeniedError as error:
            raise FailedError(
                f"The page redirects to another host. {error}",
                quoted=str(destination),
                rule=error.rule,
            ) from None
        return destination
