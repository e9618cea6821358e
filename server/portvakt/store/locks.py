"""Named locks that hold between tasks and between processes, and end when a process dies."""

import hashlib
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar

from portvakt.store.database import Database, T
from portvakt_policies.errors import FailedError

if TYPE_CHECKING:
    import anyio

LOCK_WAIT_SECONDS = 30


def _number(name: str) -> int:
    # Folded, since two spellings can name one file. Sharing a lock by mistake only costs a wait.
    digest = hashlib.blake2b(name.casefold().encode(errors="surrogatepass"), digest_size=7)
    return int.from_bytes(digest.digest())


class Locks:
    # The system's locks belong to a whole process, so its tasks and threads take turns here.
    _held: ClassVar[dict[int, object]] = {}

    def __init__(self, database: Database) -> None:
        self._database = database
        self._turn: anyio.CapacityLimiter | None = None

    def try_acquire_now(self, names: Iterable[str]) -> list[int] | None:
        """Take all the locks or none. Hand what it returns to `release`."""
        claim = object()
        taken: list[int] = []
        for number in sorted(set(map(_number, names))):
            got = False
            try:
                got = self._held.setdefault(number, claim) is claim and self._database.try_lock(
                    number
                )
            finally:
                if not got:
                    if self._held.get(number) is claim:
                        del self._held[number]
                    self.release_now(taken)
            if not got:
                return None
            taken.append(number)
        return taken

    def release_now(self, numbers: list[int]) -> None:
        try:
            for number in numbers:
                self._database.unlock(number)
        finally:
            for number in numbers:
                del self._held[number]

    async def try_acquire(self, names: Iterable[str]) -> list[int] | None:
        names = list(names)
        if not self._database.local and any(_number(name) in self._held for name in names):
            return None
        return await self._run(lambda: self.try_acquire_now(names))

    async def acquire(self, names: Iterable[str]) -> list[int]:
        import anyio

        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        pause, longest = (0.0005, 0.02) if self._database.local else (0.005, 0.1)
        while (taken := await self.try_acquire(names)) is None:
            if time.monotonic() > deadline:
                raise FailedError("Another call is still changing this. Try again in a moment.")
            await anyio.sleep(pause := min(pause * 1.5, longest))
        return taken

    async def release(self, numbers: list[int]) -> None:
        if numbers:
            await self._run(lambda: self.release_now(numbers))

    async def _run(self, work: Callable[[], T]) -> T:
        if self._database.local:
            return work()
        import anyio

        # Not the common threads: a release must not wait behind tools that wait for a back end.
        self._turn = self._turn or anyio.CapacityLimiter(1)
        with anyio.CancelScope(shield=True):
            return await anyio.to_thread.run_sync(work, limiter=self._turn)
        raise AssertionError("Nothing cancels a shielded scope from outside.")
