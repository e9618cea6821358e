"""Transactions on the operator's database. Reads use connections that cannot write."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from portvakt_policies.errors import FailedError, SetupError
from portvakt_tools.customers.location import Location

T = TypeVar("T")
Row = Sequence[Any]

TIMEOUT_SECONDS = 10
_MAX_CONNECTIONS = 8


class WrongTypeError(FailedError):
    """A value does not fit its column."""


class Connection(ABC):
    """SQL has `?` for each parameter. Methods block, and raise only our own errors."""

    quote_mark: ClassVar[str]
    row_lock: ClassVar[str] = ""
    """Ends a SELECT whose rows nobody else may change until the transaction ends."""

    def quote(self, name: str) -> str:
        return f"{self.quote_mark}{name}{self.quote_mark}"

    def table(self, name: str) -> str:
        return ".".join(map(self.quote, name.split(".")))

    def folded(self, name: str) -> str:
        """A name in the form in which the database compares it."""
        return name

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Also rolls back."""

    @abstractmethod
    def spellings(self, key: str) -> tuple[Any, Any]:
        """Two parameters, one of which equals this id however its column is typed."""

    @abstractmethod
    def parameter(self, stored: Any) -> Any:
        """A value that was read, as a parameter for another column."""

    @abstractmethod
    def contains(self, column: str, word: str) -> tuple[str, str]:
        """A condition and its parameter. It ignores case beyond ASCII, which LIKE does not."""

    @abstractmethod
    def lock_table(self, table: str) -> None:
        """Wait for others who are writing to the table, and keep new writers out."""

    @abstractmethod
    def columns(self) -> list[Row]:
        """Table, column and whether it is in the primary key, for all that can be read."""

    @abstractmethod
    def references(self) -> list[Row]:
        """Table, column and the table that it refers to, for each foreign key."""

    @abstractmethod
    def lacks_index(self, table: str, column: str) -> bool:
        """Whether this is a table, not a view, and no index starts with the column."""


def cases(letter: str) -> str:
    """The letter in each case, for a character class."""
    return "".join(sorted({c for c in (letter, letter.lower(), letter.upper()) if len(c) == 1}))


class Database:
    def __init__(self, location: Location, *, writable: bool) -> None:
        self._location = location
        self._writable = writable
        self._idle: list[Connection] = []
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)

    def transact(self, work: Callable[[Connection], T]) -> T:
        with self._slots:
            connection = self._begin()
            try:
                result = work(connection)
                connection.commit()
            except BaseException:
                connection.close()
                raise
            self._idle.append(connection)
            return result

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _begin(self) -> Connection:
        while True:
            idle = self._take_idle()
            connection = idle or self._connect()
            try:
                connection.begin()
            except FailedError:
                connection.close()
                # A server may have dropped an idle connection. A file cannot.
                if idle is None or self._location.path:
                    raise
            else:
                return connection

    def _connect(self) -> Connection:
        if self._location.path:
            from portvakt_tools.customers.sqlite import SqliteConnection

            return SqliteConnection(self._location.path, writable=self._writable)
        try:
            from portvakt_tools.customers.postgres import PostgresConnection
        except ImportError:
            raise SetupError("PostgreSQL needs: pip install 'portvakt[postgres]'") from None
        return PostgresConnection(self._location.url, writable=self._writable)
