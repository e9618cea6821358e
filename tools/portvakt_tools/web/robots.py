"""robots.txt, as RFC 9309 has it."""

import asyncio
import re
from dataclasses import replace

from protego import Protego

from portvakt_policies.errors import FailedError
from portvakt_tools.web.download import MAX_REDIRECTS, Connection
from portvakt_tools.web.recent import Recent
from portvakt_tools.web.urls import Url

_MAX_BYTES = 500 * 1024  # Section 2.5.
_RULE = "robots"


class Robots:
    def __init__(self, user_agent: str) -> None:
        self._name = re.split("[ /]", user_agent)[0]
        self._rules: Recent[Protego] = Recent(4 * _MAX_BYTES)

    async def check(self, url: Url, connection: Connection) -> None:
        rules = self._rules.get(url.origin)
        if rules is None:
            body = await _download(replace(url, target="/robots.txt"), connection)
            rules = await asyncio.to_thread(Protego.parse, body.decode("utf-8-sig", "replace"))
            self._rules.put(url.origin, rules, len(body))
        if not await asyncio.to_thread(rules.can_fetch, str(url), self._name):
            raise FailedError(
                "The site's robots.txt forbids programs to fetch this page. "
                "Ask the user to open it, or try another source.",
                rule=_RULE,
            )


async def _download(url: Url, connection: Connection) -> bytes:
    """The rules, which are empty if the file is unavailable (section 2.3.1)."""
    for _ in range(MAX_REDIRECTS + 1):
        answer = await connection.get(url, _MAX_BYTES)
        if answer.status >= 500 or answer.status == 429:
            raise FailedError(
                f"The site's robots.txt answered with status {answer.status}, "
                "so it is not known what may be fetched. Try later.",
                rule=_RULE,
            )
        if answer.status < 300:
            return answer.body
        destination = answer.destination()
        # Nobody has allowed a visit to another origin.
        if destination is None or destination.origin != url.origin:
            break
        url = destination
    return b""
