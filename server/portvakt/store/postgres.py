"""The PostgreSQL driver: one writing connection, and a pool of reading ones.

Writers everywhere take turns under one lock, so their round trips are kept few: a statement
whose answer nobody needs travels with the next one.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from psycopg.pq.abc import PGresult

from portvakt.store.database import (
    BusyError,
    OutageError,
    Row,
    StoreError,
    T,
    Transaction,
    UncertainCommitError,
)
from portvakt.store.postgres_connection import Connection, Server, Statement, rows_of
from portvakt.store.postgres_locks import AdvisoryLocks

if TYPE_CHECKING:
    from portvakt.audit.record import Record

_MAX_QUEUED = 500
_STREAM_ROWS = 256
_ASK_AGAIN_SECONDS = 1
_MARK_SECONDS = 24 * 3600

# Locks with two numbers are apart from those with one, which `try_lock` takes.
_WRITE_LOCK = f"{int.from_bytes(b'port')}, {int.from_bytes(b'vakt')}"
_CLOCK: Statement = ("SELECT date_part('epoch', clock_timestamp())", ())
_READING: list[Statement] = [("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ()), _CLOCK]
_WRITING: list[Statement] = [
    # Each statement has to see what was committed while this one waited for the lock.
    ("BEGIN ISOLATION LEVEL READ COMMITTED", ()),
    # A replica that freezes with the lock loses it before the others tire of waiting.
    (
        "SELECT set_config('idle_in_transaction_session_timeout', '5s', true),"
        f" pg_advisory_xact_lock({_WRITE_LOCK})",
        (),
    ),
    _CLOCK,
]
_TRYING: list[Statement] = [
    _WRITING[0],
    ("SET LOCAL lock_timeout = 1", ()),
    _WRITING[1],
    ("SELECT set_config('lock_timeout', '10s', true)", ()),
    _CLOCK,
]
_ONE_NEW_ROW = re.compile(r"INSERT INTO \w+ (\([\w, ]+\) )?VALUES \([^()]*\)")


@lru_cache(maxsize=512)
def _adds_one_row(sql: str) -> bool:
    return bool(_ONE_NEW_ROW.fullmatch(sql))


class _Transaction:
    def __init__(self, server: Server, idle: list[Connection], begin: list[Statement]) -> None:
        server.check()
        self.records: list[Record] = []
        self.changes = False
        self._server = server
        self._idle = idle
        self._begin = begin
        self._connection: Connection | None = None
        self._queue: list[Statement] = []
        self._now = 0.0
        self._cursors = 0

    @property
    def now(self) -> float:
        if self._connection is None:
            self._flush()
        return self._now

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        if _adds_one_row(sql):
            self.run_many(sql, [parameters])
            return 1
        self.changes = True
        return self._ask(sql, parameters).command_tuples or 0

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        self.changes = True
        for each in parameters:
            self._queue.append((sql, tuple(each)))
            if len(self._queue) >= _MAX_QUEUED:
                self._flush()

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        self.changes = self.changes or not sql.startswith("SELECT")
        return rows_of(self._ask(sql, parameters))

    def row(self, sql: str, parameters: Sequence[Any] = ()) -> Row | None:
        found = self.rows(sql, parameters)
        return found[0] if found else None

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[Row]:
        self._cursors += 1
        name = f"stream_{self._cursors}"
        self._queue.append((f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", parameters))
        while True:
            found = rows_of(self._ask(f"FETCH {_STREAM_ROWS} FROM {name}", ()))
            yield from found
            if len(found) < _STREAM_ROWS:
                self._queue.append((f"CLOSE {name}", ()))
                return

    def commit(self) -> None:
        self._ask("COMMIT", ())
        self._release()

    def end(self) -> None:
        """Roll back whatever is not committed."""
        if self._connection is not None:
            with suppress(StoreError):
                self._connection.exchange([("ROLLBACK", ())], wait=False)
                self._release()

    def _release(self) -> None:
        if self._connection is not None:
            self._idle.append(self._connection)
            self._connection = None

    def _ask(self, sql: str, parameters: Sequence[Any]) -> PGresult:
        self._queue.append((sql, parameters))
        return self._flush()[-1]

    def _flush(self) -> list[PGresult]:
        statements, self._queue = self._queue, []
        if self._connection is not None:
            return self._connection.exchange(statements)
        statements = self._begin + statements
        try:
            self._connection = self._idle.pop()
            results = self._connection.exchange(statements)
        except (IndexError, OutageError):
            # An idle connection may have died long ago. Nothing has been read or committed yet.
            self._connection = self._server.connect()
            results = self._connection.exchange(statements)
        self._now = rows_of(results[len(self._begin) - 1])[0][0]
        return results


class PostgresDatabase:
    local = False

    def __init__(self, url: str) -> None:
        self.server = Server(url)
        self._locks = AdvisoryLocks(self.server)
        self._readers: list[Connection] = []
        self._writers: list[Connection] = []
        self._writing = threading.Lock()
        self._name = os.urandom(8).hex()
        self._commits = 0

    def read(self, work: Callable[[Transaction], T]) -> T:
        transaction = _Transaction(self.server, self._readers, _READING)
        try:
            return work(transaction)
        finally:
            transaction.end()

    glance = read

    def write(self, work: Callable[[Transaction], T], *, sync: bool = True, wait: bool = True) -> T:
        """Always synced: what PostgreSQL has not synced, it loses even when it is only killed."""
        if not self._writing.acquire(wait):
            raise BusyError("Another thread is writing.")
        try:
            transaction = _Transaction(self.server, self._writers, _WRITING if wait else _TRYING)
            try:
                result = work(transaction)
                if transaction.changes:
                    self._commit(transaction)
                return result
            finally:
                transaction.end()
        finally:
            self._writing.release()

    def _commit(self, transaction: _Transaction) -> None:
        # Reading the clock also takes the lock, if no statement has, before COMMIT is sent.
        now = transaction.now
        if not self._commits:
            transaction.run_many(
                "DELETE FROM last_commits WHERE time < ?", [(now - _MARK_SECONDS,)]
            )
        self._commits += 1
        transaction.run_many(
            "INSERT INTO last_commits VALUES (?, ?, ?) ON CONFLICT (writer) DO UPDATE"
            " SET number = excluded.number, time = excluded.time",
            [(self._name, self._commits, now)],
        )
        try:
            transaction.commit()
        except OutageError:
            if not self._did_commit():
                raise

    def _did_commit(self) -> bool:
        """Find out what a lost reply said. Once we have the lock, that transaction is over."""
        deadline = time.monotonic() + _ASK_AGAIN_SECONDS
        while True:
            try:
                asking = _Transaction(self.server, self._writers, _WRITING)
                try:
                    last = asking.row(
                        "SELECT number FROM last_commits WHERE writer = ?", (self._name,)
                    )
                finally:
                    asking.end()
                return last == (self._commits,)
            except StoreError as error:
                if time.monotonic() > deadline:
                    raise UncertainCommitError(
                        "PostgreSQL went away during a commit, which may or may not have been "
                        "stored. Check when it is back."
                    ) from error
                time.sleep(0.1)

    def sync(self) -> None:
        pass

    def scrub(self) -> None:
        """Frees the space for reuse. Only VACUUM FULL, which stops all calls, would wipe it."""
        from portvakt.store.migrations import table_names

        connection = self.server.connect()
        try:
            connection.exchange([(f"VACUUM (ANALYZE) {', '.join(table_names())}", ())])
        finally:
            connection.close()

    def try_lock(self, number: int) -> bool:
        return self._locks.try_lock(number)

    def unlock(self, number: int) -> None:
        self._locks.unlock(number)

    def close(self) -> None:
        self.server.closed = True
        self._locks.close()
        with self._writing:
            for idle in (self._readers, self._writers):
                while idle:
                    idle.pop().close()
