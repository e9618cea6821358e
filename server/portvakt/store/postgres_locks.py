"""Locks between replicas: advisory locks, on a connection of their own.

They end with that connection, even if this process lives on. So they are taken again as soon as
can be, and nobody concludes from a free lock alone that an action did not happen.
"""

import threading
from contextlib import suppress

from portvakt.store.database import OutageError, StoreError
from portvakt.store.postgres_connection import Connection, Server, rows_of

_WATCH_SECONDS = 0.25
_TRY = "SELECT pg_try_advisory_lock(?)"


class AdvisoryLocks:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._turn = threading.Lock()
        self._connection: Connection | None = None
        self._wanted: set[int] = set()
        self._held: set[int] = set()
        self._closing = threading.Event()
        self._watcher: threading.Thread | None = None

    def try_lock(self, number: int) -> bool:
        with self._turn:
            if number not in self._held:
                try:
                    self._take(number)
                except OutageError:
                    self._take(number)  # The connection may have been dead for some time.
            if number not in self._held:
                return False
            self._wanted.add(number)
            if self._watcher is None:
                self._watcher = threading.Thread(
                    target=self._watch, name="portvakt-locks", daemon=True
                )
                self._watcher.start()
            return True

    def unlock(self, number: int) -> None:
        """Cannot fail: a fault closes the connection, which also ends the lock."""
        with self._turn:
            self._wanted.discard(number)
            if self._connection is not None and number in self._held:
                self._held.remove(number)
                try:
                    self._connection.exchange([("SELECT pg_advisory_unlock(?)", (number,))])
                except StoreError:
                    self._drop()

    def close(self) -> None:
        self._closing.set()
        with self._turn:
            self._wanted.clear()
            self._drop()

    def _take(self, *new: int) -> None:
        """Try for these, and for all that a lost connection took with it."""
        try:
            self._connection = self._connection or self._server.connect()
            numbers = list({*new, *(self._wanted - self._held)})
            answers = self._connection.exchange([(_TRY, (number,)) for number in numbers])
        except BaseException:
            self._drop()
            raise
        self._held.update(n for n, it in zip(numbers, answers, strict=True) if rows_of(it)[0][0])

    def _drop(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        self._held.clear()

    def _watch(self) -> None:
        while not self._closing.wait(_WATCH_SECONDS):
            with self._turn, suppress(StoreError):
                if self._wanted:
                    self._take()
