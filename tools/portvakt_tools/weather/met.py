"""MET Norway's Locationforecast, by its terms: https://api.met.no/doc/TermsOfService."""

import asyncio
import json
import string
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from portvakt_policies.errors import FailedError
from portvakt_tools.weather import forecast
from portvakt_tools.weather.cache import Cache, Entry, Pause

SERVICE = "https://api.met.no"
TIMEOUT_SECONDS = 10.0
_MOST_BYTES = 2 * 1024 * 1024
_USUAL_LIFETIME = 30 * 60
_USUAL_PAUSE = 10 * 60
_LONGEST_WAIT = 24 * 3600
_SECONDS_BETWEEN_REQUESTS = 0.1

_REFUSALS = {
    400: "MET Norway did not accept the request (400). Try another place.",
    403: "MET Norway refused the request (403). It wants to know who is calling: the operator "
    "should give an e-mail address or web site as `contact` under [weather] in the policy, or in "
    "PORTVAKT_WEATHER_CONTACT. Calling again will not help until then.",
    404: "MET Norway has no forecast there (404). Try another place.",
    422: "The place is outside MET Norway's area (422). Try another place.",
}


class Answer(NamedTuple):
    entry: Entry
    trouble: str = ""
    """Why an expired entry could not be renewed, in our own words."""


class Met:
    def __init__(self, base: str, contact: str, folder: Path) -> None:
        self.base = base.strip().rstrip("/") or SERVICE
        contact = quote(" ".join(contact.split()), safe=string.punctuation + " ", errors="replace")
        self._user_agent = f"Portvakt/{version('portvakt')} {contact}".strip()
        self._cache = Cache(folder)
        self._renewals: dict[str, asyncio.Task[Entry]] = {}
        self._next_request = 0.0

    async def forecast(self, latitude: float, longitude: float) -> Answer:
        path = f"/weatherapi/locationforecast/2.0/complete?lat={latitude:.4f}&lon={longitude:.4f}"
        url = self.base + path
        kept = self._cache.read(url, Entry)
        if kept and _is_fresh(kept):
            return Answer(kept)
        if url not in self._renewals:
            self._renewals[url] = asyncio.create_task(self._renew(url))
            self._renewals[url].add_done_callback(lambda _: self._renewals.pop(url))
        try:
            # Shielded, so that one cancelled call does not fail those who wait with it.
            return Answer(await asyncio.shield(self._renewals[url]))
        except FailedError as error:
            if kept is None:
                raise
            return Answer(kept, str(error))

    async def _renew(self, url: str) -> Entry:
        try:
            async with self._cache.turn(url, TIMEOUT_SECONDS + 2):
                kept = self._cache.read(url, Entry)
                if kept and _is_fresh(kept):
                    return kept
                entry = await self._fetch(url, kept)
                self._cache.write(url, entry)
                return entry
        except OSError as error:
            raise FailedError(
                f"The forecast cache cannot be written ({error.strerror}). "
                "The operator should check the disk that holds Portvakt's state."
            ) from error

    async def _fetch(self, url: str, kept: Entry | None) -> Entry:
        await self._keep_pace()
        status, headers, body = await self._get(url, kept.last_modified if kept else "")
        now = time.time()
        expires = now + _seconds_until(headers, "expires", _USUAL_LIFETIME)
        if status == 304 and kept:
            return kept.model_copy(update={"fetched": now, "expires": expires})
        if status == 429:
            pause = max(1.0, _seconds_until(headers, "retry-after", _USUAL_PAUSE))
            self._cache.write(self.base, Pause(until=now + pause))
            raise _throttled(pause)
        if status not in (200, 203):
            outage = f"MET Norway is unavailable ({status}). Try again in a few minutes."
            raise FailedError(
                _REFUSALS.get(status, outage), quoted=body[:300].decode(errors="replace")
            )
        try:
            parsed = forecast.parse(json.loads(body))
        except (ValueError, RecursionError):
            raise FailedError("MET Norway's answer is not a forecast. Try again later.") from None
        modified = headers.get("last-modified", "")
        return Entry(
            forecast=parsed,
            fetched=now,
            expires=expires,
            last_modified=modified if modified.isascii() and len(modified) < 100 else "",
            deprecated=status == 203,
        )

    async def _keep_pace(self) -> None:
        while True:
            pause = self._cache.read(self.base, Pause)
            if pause and 0 < (left := pause.until - time.time()) <= _LONGEST_WAIT:
                raise _throttled(left)
            if (wait := self._next_request - time.monotonic()) <= 0:
                break
            await asyncio.sleep(wait)
        self._next_request = time.monotonic() + _SECONDS_BETWEEN_REQUESTS

    async def _get(self, url: str, last_modified: str) -> tuple[int, Mapping[str, str], bytearray]:
        import httpx2  # Slow to import, and a cached forecast does without it.

        headers = {"User-Agent": self._user_agent, "Accept-Encoding": "gzip"}
        if last_modified:
            headers["If-Modified-Since"] = last_modified
        body = bytearray()
        try:
            # A proxy could not reach a stand-in on this machine.
            remote = urlsplit(url).hostname not in ("127.0.0.1", "::1", "localhost")
            client = await asyncio.to_thread(
                httpx2.AsyncClient,
                follow_redirects=True,
                max_redirects=5,
                trust_env=remote,
                timeout=None,
            )
            async with (
                client,
                asyncio.timeout(TIMEOUT_SECONDS),
                client.stream("GET", url, headers=headers) as response,
            ):
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > _MOST_BYTES:
                        raise FailedError("MET Norway's answer is too large. Try again later.")
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            where = "the network" if self.base == SERVICE else "PORTVAKT_MET_URL"
            raise FailedError(
                f"MET Norway could not be reached ({type(error).__name__}). "
                f"Try again in a few minutes, or ask the operator to check {where}."
            ) from error
        return response.status_code, response.headers, body


def _is_fresh(entry: Entry) -> bool:
    return entry.fetched <= time.time() < entry.expires


def _throttled(seconds: float) -> FailedError:
    return FailedError(
        f"MET Norway is limiting requests (429). Try again in {max(seconds, 1):.0f} seconds."
    )


def _seconds_until(headers: Mapping[str, str], name: str, usual: float) -> float:
    """Measured on the service's own clock, which may differ from ours (RFC 9111, 4.2.1)."""
    value = headers.get(name, "")
    if value.isdecimal():
        return min(float(value), _LONGEST_WAIT)
    then, now = parsedate_tz(value), parsedate_tz(headers.get("date", ""))
    try:
        seconds = mktime_tz(then) - (mktime_tz(now) if now else time.time()) if then else usual
    except (ValueError, OverflowError):
        return usual
    return min(seconds, _LONGEST_WAIT)
