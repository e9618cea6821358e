"""The SQLite driver: one writing connection, and a pool of reading ones."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import apsw

from portvakt.home import owner_only, unwritable
from portvakt.store import file_locks
from portvakt.store.database import BusyError, Row, StoreError, T, Transaction

if TYPE_CHECKING:
    from portvakt.audit.record import Record

LOCK_WAIT_SECONDS = 5
_WAL_PAGES = 4000


class _Transaction:
    __slots__ = ("_connection", "now", "records")

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self.now = time.time()
        self.records: list[Record] = []

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        self._connection.execute(sql, parameters)
        return self._connection.changes()

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, parameters)

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._connection.execute(sql, parameters).fetchall()

    def row(self, sql: str, parameters: Sequence[Any] = ()) -> Row | None:
        found = self._connection.execute(sql, parameters).fetchall()
        return found[0] if found else None

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[Row]:
        return self._connection.execute(sql, parameters)


class SqliteDatabase:
    local = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock_file = path.with_name("locks")
        self._writing = threading.Lock()
        self._readers: list[apsw.Connection] = []
        self._syncs = False
        try:
            # SQLite gives its side files the mode of this one.
            os.close(owner_only(str(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY))
        except FileExistsError:
            pass
        except OSError as error:
            raise unwritable(path, error) from error
        try:
            self._writer = self._connect()
            self._patiently(self._writer, "PRAGMA journal_mode=WAL")
            self._patiently(
                self._writer,
                "PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON; PRAGMA fullfsync=ON; "
                f"PRAGMA wal_autocheckpoint={_WAL_PAGES}",
            )
        except apsw.Error as error:
            raise self._explain(error) from error

    def read(self, work: Callable[[Transaction], T]) -> T:
        try:
            with self._reader() as connection, connection:
                result = work(_Transaction(connection))
        except apsw.Error as error:
            raise self._explain(error) from error
        return result

    @contextmanager
    def _reader(self) -> Iterator[apsw.Connection]:
        try:
            connection = self._readers.pop()
        except IndexError:
            connection = self._connect()
            connection.set_busy_timeout(LOCK_WAIT_SECONDS * 1000)
            connection.execute("PRAGMA query_only=ON; PRAGMA fullfsync=ON")
        yield connection
        # After a fault the connection is dropped, since a half-read cursor would pin its view.
        self._readers.append(connection)

    def glance(self, work: Callable[[Transaction], T]) -> T:
        # A reader's cache is emptied by every commit, while the writer's stays warm.
        if self._writing.acquire(False):
            try:
                with self._writer:
                    return work(_Transaction(self._writer))
            except apsw.Error:
                pass  # `read` waits if need be, and explains.
            finally:
                self._writing.release()
        return self.read(work)

    def write(self, work: Callable[[Transaction], T], *, sync: bool = True, wait: bool = True) -> T:
        if not self._writing.acquire(wait):
            raise BusyError("Another thread is writing.")
        connection = self._writer
        try:
            if sync != self._syncs:
                connection.execute(f"PRAGMA synchronous={'FULL' if sync else 'NORMAL'}")
                self._syncs = sync
            if wait:
                self._patiently(connection, "BEGIN IMMEDIATE")
            else:
                connection.execute("BEGIN IMMEDIATE")
            try:
                result = work(_Transaction(connection))
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
            return result
        except apsw.Error as error:
            raise self._explain(error) from error
        finally:
            self._writing.release()

    def sync(self) -> None:
        # SQLite keeps its locks on other files, so closing this descriptor drops none.
        try:
            with open(f"{self.path}-wal", "r+b") as journal:
                os.fsync(journal.fileno())
        except FileNotFoundError:
            pass
        except OSError as error:
            raise StoreError(f"Cannot sync {self.path}: {error.strerror}.") from error
        # Done here, in a thread, it is seldom left to a commit on the event loop.
        with suppress(apsw.Error), self._reader() as connection:
            connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_PASSIVE)

    def scrub(self) -> None:
        with self._writing:
            self._writer.set_busy_timeout(LOCK_WAIT_SECONDS * 1000)
            try:
                self._writer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
            except apsw.Error as error:
                raise self._explain(error) from error
            finally:
                self._writer.set_busy_timeout(0)

    def try_lock(self, number: int) -> bool:
        return file_locks.try_lock(self._lock_file, number)

    def unlock(self, number: int) -> None:
        file_locks.unlock(self._lock_file, number)

    def close(self) -> None:
        with self._writing:
            for connection in (*self._readers, self._writer):
                connection.close(force=True)

    def _connect(self) -> apsw.Connection:
        return apsw.Connection(str(self.path), statementcachesize=200)

    @staticmethod
    def _patiently(connection: apsw.Connection, sql: str) -> None:
        # SQLite's own back-off grows to 100 ms, during which busy writers starve this one.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                connection.execute(sql).fetchall()
                return
            except apsw.BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.001)

    def _explain(self, error: apsw.Error) -> StoreError:
        if isinstance(error, apsw.BusyError):
            return BusyError(f"Another program keeps {self.path} locked. Close it and try again.")
        if isinstance(error, apsw.FullError | apsw.IOError):
            advice = "Free some disk space, or check the disk"
        elif isinstance(error, apsw.ReadOnlyError | apsw.CantOpenError):
            advice = "Make it writable, or set PORTVAKT_HOME to a folder that is"
        else:
            advice = "If it is damaged, `portvakt audit recover` keeps it and starts a new one"
        return StoreError(f"Cannot use the database {self.path}: {error}. {advice}.")
