"""Small reads from a remote database, which share a thread hop and a transaction."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from portvakt.store.database import Database, OutageError, T, Transaction

_MAX_BATCH = 16
Work = Callable[[Transaction], Any]
Outcome = tuple[Any, Exception | None]


class SharedReads:
    """A view is opened after all its reads were asked for, so none sees an older state."""

    def __init__(self, database: Database, threads: Executor) -> None:
        self._database = database
        self._threads = threads
        self._waiting: list[tuple[Work, asyncio.Future[Any]]] = []

    def read(self, work: Callable[[Transaction], T]) -> "asyncio.Future[T]":
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._start, loop)
        done: asyncio.Future[T] = loop.create_future()
        self._waiting.append((work, done))
        return done

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        waiting, self._waiting = [it for it in self._waiting if not it[1].done()], []
        for first in range(0, len(waiting), _MAX_BATCH):
            works, futures = zip(*waiting[first : first + _MAX_BATCH], strict=True)
            try:
                self._threads.submit(self._serve, loop, works, futures)
            except RuntimeError as error:  # The threads have been shut down.
                _answer(futures, [(None, error)] * len(futures))

    def _serve(
        self,
        loop: asyncio.AbstractEventLoop,
        works: tuple[Work, ...],
        futures: "tuple[asyncio.Future[Any], ...]",
    ) -> None:
        outcomes: list[Outcome] = []

        def run_the_rest(transaction: Transaction) -> None:
            for work in works[len(outcomes) :]:
                outcomes.append((work(transaction), None))

        while len(outcomes) < len(works):
            try:
                self._database.read(run_the_rest)
            except Exception as error:
                failed = len(works) - len(outcomes) if isinstance(error, OutageError) else 1
                outcomes += [(None, error)] * failed
        loop.call_soon_threadsafe(_answer, futures, outcomes)


def _answer(futures: "tuple[asyncio.Future[Any], ...]", outcomes: list[Outcome]) -> None:
    for future, (result, error) in zip(futures, outcomes, strict=True):
        if future.done():
            continue
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)
