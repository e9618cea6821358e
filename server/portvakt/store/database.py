"""What both database drivers offer. SQL is written once, with `?` for parameters."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from portvakt.home import Home
from portvakt_policies.errors import PortvaktError, SetupError

if TYPE_CHECKING:
    from portvakt.audit.record import Record
    from portvakt.store.postgres import PostgresDatabase

T = TypeVar("T")
Row = tuple[Any, ...]
URL_VARIABLE = "PORTVAKT_DATABASE_URL"
SQLITE_FILE = "portvakt.db"
MOVED_FILE = "moved-to-postgresql"


class StoreError(PortvaktError):
    """The database cannot be used. Nothing was committed, unless this is UncertainCommitError."""


class BusyError(StoreError):
    """Another writer holds the database."""


class OutageError(StoreError):
    """The database cannot be reached just now."""


class StatementError(StoreError):
    """One statement was refused, perhaps for its values. Other work can go on."""


class UncertainCommitError(StoreError):
    """The database went away during the commit, which may have been stored."""


class Transaction(Protocol):
    records: "list[Record]"
    """Audit records to commit with it. Only `AuditLog.transact` appends them to the log."""

    @property
    def now(self) -> float:
        """The database's clock, in seconds since 1970."""

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Run a statement, and return how many rows it changed."""

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        """Unlike `run`, this costs PostgreSQL no round trip. A fault may come up later."""

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    def row(self, sql: str, parameters: Sequence[Any] = ()) -> Row | None: ...

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[Row]:
        """Rows in bounded memory."""


class Database(Protocol):
    """Safe to share between threads."""

    local: bool
    """Whether a small read or an uncontended write is quick enough for the event loop."""

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one consistent view."""

    def glance(self, work: Callable[[Transaction], T]) -> T:
        """`read`, for work of a few small statements, on the event loop if `local`."""

    def write(self, work: Callable[[Transaction], T], *, sync: bool = True, wait: bool = True) -> T:
        """Run `work`, which does no other I/O, as the only writer anywhere, and commit.

        A commit always survives a kill, and with `sync` a power cut too. Without `wait`,
        raises BusyError at once if another writer is at work.
        """

    def sync(self) -> None:
        """Make earlier commits survive a power cut."""

    def scrub(self) -> None:
        """Remove what deleted rows left behind in the database's files."""

    def try_lock(self, number: int) -> bool:
        """Take a lock against other processes, which ends with this one. Never waits."""

    def unlock(self, number: int) -> None: ...

    def close(self) -> None: ...


def database_url(environment: Mapping[str, str]) -> str:
    """Empty for SQLite."""
    return environment.get(URL_VARIABLE, "").strip()


def open_database(home: Home, environment: Mapping[str, str] = os.environ) -> Database:
    from portvakt.store.migrations import migrate

    url = database_url(environment)
    database = open_postgres(url) if url else _open_sqlite(home)
    try:
        migrate(database)
    except BaseException:
        database.close()
        raise
    return database


def open_postgres(url: str) -> "PostgresDatabase":
    try:
        from portvakt.store.postgres import PostgresDatabase
    except ImportError as error:
        raise SetupError(
            f"{URL_VARIABLE} needs psycopg ({error}). Install `portvakt[postgres]`."
        ) from error
    return PostgresDatabase(url)


def _open_sqlite(home: Home) -> Database:
    from portvakt.store.sqlite import SqliteDatabase

    # What was waiting at the move would run a second time, and the log would fork.
    if (home.folder() / MOVED_FILE).exists():
        raise SetupError(
            f"The installation in {home.root} has moved to PostgreSQL. Set {URL_VARIABLE}."
        )
    return SqliteDatabase(home.root / SQLITE_FILE)
