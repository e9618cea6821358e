"""The store, as the event loop uses it: never waiting there, and sharing commits."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from portvakt.audit.log import AuditLog
from portvakt.store.database import BusyError, Database, StatementError, StoreError, T, Transaction
from portvakt.store.shared_reads import SharedReads
from portvakt_policies.errors import PortvaktError

_MAX_BATCH = 64
_MAX_DEFERRED = 32
_IDLE_TURNS = 3
_QUICK_SECONDS = 0.003


class _Job(NamedTuple):
    work: Callable[[Transaction], Any]
    slow: bool
    sync: bool
    done: "asyncio.Future[Any]"


class Ledger:
    def __init__(self, database: Database, log: AuditLog) -> None:
        self.database = database
        self.log = log
        self.in_flight = 0
        """Requests that the transport has taken in and not answered: company worth waiting for."""
        self._syncs_are_quick = False
        self._queue: list[_Job] = []
        self._deferred: list[Callable[[Transaction], None]] = []
        self._flushing: asyncio.Task[None] | None = None
        self._draining: asyncio.Task[None] | None = None
        self._writer = ThreadPoolExecutor(1, "portvakt-writer")
        self._readers = ThreadPoolExecutor(8, "portvakt-reader")
        self._shared = SharedReads(database, self._readers)

    async def read(self, work: Callable[[Transaction], T], *, slow: bool = False) -> T:
        if self.database.local and not slow:
            return self.database.glance(work)
        if not slow:
            return await self._shared.read(work)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._readers, self.database.read, work)

    async def commit(
        self, work: Callable[[Transaction], T], *, sync: bool = False, slow: bool = False
    ) -> T:
        """Commit `work` with its records. It may be rolled back and run again.

        Once called, it is committed even if the caller is cancelled.
        """
        slow = slow or not self.database.local
        alone = self._draining is None and self.in_flight < 2
        if alone and not slow and (not sync or self._syncs_are_quick):
            try:
                return self._timed(work, sync, wait=False)
            except BusyError:
                pass
        slow = slow or sync
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(_Job(work, slow, sync, done))
        if self._draining is None:
            self._draining = asyncio.create_task(self._drain())
        return await done

    def defer(self, work: Callable[[Transaction], None]) -> None:
        """Commit `work` soon after the reply. Only for hints, which a crash may lose."""
        self._deferred.append(work)
        if len(self._deferred) >= _MAX_DEFERRED and self._flushing is None:
            self._flushing = asyncio.create_task(self.flush())

    async def flush(self) -> None:
        deferred, self._deferred, self._flushing = self._deferred, [], None
        if deferred:
            with suppress(PortvaktError):
                await self.commit(lambda transaction: [work(transaction) for work in deferred])

    async def close(self) -> None:
        if self._draining is not None:
            await self._draining
        self._writer.shutdown()
        self._readers.shutdown()

    async def _drain(self) -> None:
        try:
            while self._queue:
                await self._wait_for_company()
                batch, self._queue = self._queue[:_MAX_BATCH], self._queue[_MAX_BATCH:]
                await self._settle(batch)
        finally:
            self._draining = None

    async def _wait_for_company(self) -> None:
        idle = 0
        while idle < _IDLE_TURNS and (waiting := len(self._queue)) < min(self.in_flight, 16):
            await asyncio.sleep(0)
            idle = idle + 1 if len(self._queue) == waiting else 0

    async def _settle(self, batch: list[_Job]) -> None:
        failing: list[_Job] = []

        def run_all(transaction: Transaction) -> list[Any]:
            results = []
            for job in batch:
                failing[:] = [job]
                results.append(job.work(transaction))
            failing.clear()
            return results

        while batch:
            try:
                results = await self._transact(run_all, batch)
            except Exception as error:
                if isinstance(error, StatementError) and len(batch) > 1:
                    # Statements travel together, so only running each job alone shows whose it is.
                    for job in batch:
                        await self._settle([job])
                    return
                # One job's refusal is its own. The others are run again without it.
                losers = failing if failing and not isinstance(error, StoreError) else batch
                for job in losers:
                    if not job.done.done():
                        job.done.set_exception(error)
                batch = [job for job in batch if job not in losers]
                failing.clear()
            else:
                for job, result in zip(batch, results, strict=True):
                    if not job.done.done():
                        job.done.set_result(result)
                return

    async def _transact(self, work: Callable[[Transaction], T], batch: list[_Job]) -> T:
        if not any(job.slow for job in batch):
            try:
                return self.log.transact(work, sync=False, wait=False)
            except BusyError:
                pass
        sync = any(job.sync for job in batch)
        return await asyncio.get_running_loop().run_in_executor(
            self._writer, self._timed, work, sync
        )

    def _timed(self, work: Callable[[Transaction], T], sync: bool, wait: bool = True) -> T:
        """On a disk that syncs about as fast as a thread wakes, a lone call skips the thread."""
        if not sync:
            return self.log.transact(work, sync=False, wait=wait)
        started = time.monotonic()
        try:
            return self.log.transact(work, sync=True, wait=wait)
        finally:
            self._syncs_are_quick = time.monotonic() - started < _QUICK_SECONDS
