"""Each caller's share of the server, so that a noisy one waits and the rest do not."""

import asyncio
import time

from portvakt.store.ledger import Ledger
from portvakt.team.web import Refusal
from portvakt_policies.sections.team import Team

TURNS = 16
"""How many of one caller's requests are worked on at once."""
_SWEEP_SECONDS = 60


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
    __slots__ = ("open", "rate", "records", "turns", "unrecorded")

    def __init__(self, settings: Team) -> None:
        self.open = 0
        self.rate = Bucket(settings.requests_per_minute, 60)
        self.turns = asyncio.Semaphore(TURNS)
        self.records = Bucket(60, 60)
        """For refusals at the door. A flood of them must not fill the log."""
        self.unrecorded = 0

    def admit(self, settings: Team) -> None:
        if self.rate.size != settings.requests_per_minute:
            self.rate = Bucket(settings.requests_per_minute, 60)
        if self.open >= settings.max_open_requests:
            why = f"This session has {self.open} requests open. Wait for their answers."
            raise Refusal(429, "too_many_requests", why, {"retry-after": "1"})
        if not self.rate.take():
            why = f"This session may send {self.rate.size} requests a minute. Slow down."
            wait = {"retry-after": str(int(self.rate.wait) + 1)}
            raise Refusal(429, "too_many_requests", why, wait)


class Turn:
    """A request's time at work. One that only waits, for a person or a stream, ends it early."""

    __slots__ = ("_held", "_ledger", "_share")

    def __init__(self, share: Share, ledger: Ledger) -> None:
        self._share, self._ledger, self._held = share, ledger, False

    async def take(self) -> None:
        await self._share.turns.acquire()
        self._held = True
        self._ledger.in_flight += 1
        # Lets the requests that came in with this one be counted, so that they share a commit.
        await asyncio.sleep(0)

    def end(self) -> None:
        if self._held:
            self._held = False
            self._ledger.in_flight -= 1
            self._share.turns.release()


class Shares:
    def __init__(self) -> None:
        self._shares: dict[str, Share] = {}
        self._swept = time.monotonic()

    def of(self, key: str, settings: Team) -> Share:
        if (share := self._shares.get(key)) is None:
            if time.monotonic() - self._swept > _SWEEP_SECONDS:
                self._swept = time.monotonic()
                self._shares = {
                    key: it
                    for key, it in self._shares.items()
                    if it.open or not (it.rate.unused and it.records.unused)
                }
            share = self._shares[key] = Share(settings)
        return share
