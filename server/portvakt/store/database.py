"""What both database drivers offer. SQL is written once, with `?` for parameters."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from portvakt.home import Home
from portvakt_policies.errors import PortvaktError

if TYPE_CHECKING:
    from portvakt.audit.record import Record

T = TypeVar("T")
Row = tuple[Any, ...]


class StoreError(PortvaktError):
    """The database cannot be used. Nothing was committed."""


class BusyError(StoreError):
    """Another writer holds the database."""


class Transaction(Protocol):
    records: "list[Record]"
    """Audit records to commit with it. Only `AuditLog.transact` appends them to the log."""

    @property
    def now(self) -> float:
        """The database's clock, in seconds since 1970."""

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Run a statement, and return how many rows it changed."""

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None: ...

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


def open_database(home: Home, environment: Mapping[str, str] = os.environ) -> Database:
    from portvakt.store.migrations import migrate
    from portvakt.store.sqlite import SqliteDatabase

    database = SqliteDatabase(home.folder() / "portvakt.db")
    migrate(database)
    return database
