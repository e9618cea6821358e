"""Named locks that hold between tasks and between processes, and end when a process dies."""

import hashlib
import time
from collections.abc import Callable, Iterable
from typing import ClassVar

from portvakt.store.database import Database, T
from portvakt_policies.errors import FailedError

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
        return await self._run(lambda: self.try_acquire_now(names))

    async def acquire(self, names: Iterable[str]) -> list[int]:
        import anyio

        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        pause = 0.0005
        while (taken := await self.try_acquire(names)) is None:
            if time.monotonic() > deadline:
                raise FailedError("Another call is still changing this. Try again in a moment.")
            await anyio.sleep(pause := min(pause * 1.5, 0.02))
        return taken

    async def release(self, numbers: list[int]) -> None:
        await self._run(lambda: self.release_now(numbers))

    async def _run(self, work: Callable[[], T]) -> T:
        if self._database.local:
            return work()
        import anyio

        with anyio.CancelScope(shield=True):
            return await anyio.to_thread.run_sync(work)
        raise AssertionError("Nothing cancels a shielded scope from outside.")
