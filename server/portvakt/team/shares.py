"""Each caller's share of the server, so that a noisy one waits and the rest do not."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from portvakt.store.ledger import Ledger
from portvakt.team.web import Refusal
from portvakt_policies.sections.team import Team

TURNS = 32
"""How many of one caller's requests are worked on at once: fewer than anyio has threads."""
_SWEEP_SECONDS = 60
_REFUSAL_SECONDS = 0.004


class Bucket:
    """Allows `size` at once, and as many again over every `seconds`."""

    __slots__ = ("_filled", "_left", "_seconds", "size")

    def __init__(self, size: int, seconds: float) -> None:
        self.size, self._seconds = size, seconds
        self._left, self._filled = float(size), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._left = min(self._left + (now - self._filled) * self.size / self._seconds, self.size)
        self._filled = now
        if self._left < 1:
            return False
        self._left -= 1
        return True

    @property
    def wait(self) -> float:
        return max(1 - self._left, 0) * self._seconds / self.size

    @property
    def unused(self) -> bool:
        return time.monotonic() - self._filled > self._seconds


class Share:
    __slots__ = ("_pacing", "_records", "_unrecorded", "open", "rate", "turns")

    def __init__(self, settings: Team) -> None:
        self.open = 0
        self.rate = Bucket(settings.requests_per_minute, 60)
        self.turns = asyncio.Semaphore(TURNS)
        self._records = Bucket(60, 60)
        """For refusals at the door. A flood of them must not fill the log."""
        self._unrecorded = self._pacing = 0

    def note_refusal(self) -> dict[str, int] | None:
        """What to add to a refusal's record, or None if it is only to be counted."""
        if not self._records.take():
            self._unrecorded += 1
            return None
        missed, self._unrecorded = self._unrecorded, 0
        return {"unrecorded_refusals": missed} if missed else {}

    async def pace_refusal(self) -> None:
        """Hundreds of connections that are refused at once would come back at once."""
        self._pacing += 1
        try:
            await asyncio.sleep(min(self._pacing * _REFUSAL_SECONDS, 1))
        finally:
            self._pacing -= 1

    @property
    def unused(self) -> bool:
        return not self.open and self.rate.unused and self._records.unused

    @contextmanager
    def admitted(self, settings: Team) -> Iterator[None]:
        if self.rate.size != settings.requests_per_minute:
            self.rate = Bucket(settings.requests_per_minute, 60)
        if self.open >= settings.max_open_requests:
            why = f"This caller has {self.open} requests open. Wait for their answers."
            raise Refusal(429, "too_many_requests", why, {"retry-after": "1"})
        if not self.rate.take():
            why = f"This caller may send {self.rate.size} requests a minute. Slow down."
            wait = {"retry-after": str(int(self.rate.wait) + 1)}
            raise Refusal(429, "too_many_requests", why, wait)
        self.open += 1
        try:
            yield
        finally:
            self.open -= 1


class Turn:
    """A request's time at work. One that only waits, for a person or a stream, ends it early."""

    __slots__ = ("_counted", "_held", "_ledger", "_share")

    def __init__(self, share: Share, ledger: Ledger) -> None:
        self._share, self._ledger = share, ledger
        self._held = self._counted = False

    async def take(self) -> None:
        await self._share.turns.acquire()
        self._held = self._counted = True
        self._ledger.in_flight += 1
        # Lets the requests that came in with this one be counted, so that they share a commit.
        await asyncio.sleep(0)

    def fall_behind(self) -> None:
        """It is slow, so no commit should wait for it."""
        if self._counted:
            self._counted = False
            self._ledger.in_flight -= 1

    def end(self) -> None:
        self.fall_behind()
        if self._held:
            self._held = False
            self._share.turns.release()


class Shares:
    def __init__(self) -> None:
        self._shares: dict[str, Share] = {}
        self._swept = time.monotonic()

    def of(self, key: str, settings: Team) -> Share:
        if (share := self._shares.get(key)) is None:
            if time.monotonic() - self._swept > _SWEEP_SECONDS:
                self._swept = time.monotonic()
                self._shares = {key: it for key, it in self._shares.items() if not it.unused}
            share = self._shares[key] = Share(settings)
        return share
