"""An operator's SQLite file."""

import re
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import apsw

from portvakt_policies.errors import FailedError, SetupError, UnavailableError, UnknownOutcomeError
from portvakt_tools.customers.database import TIMEOUT_SECONDS, Connection, Row, cases

_TABLES = "(SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')) t"


class SqliteConnection(Connection):
    # SQLite reads an unknown name in double quotes as a string.
    quote_mark = "`"

    def __init__(self, path: Path, *, writable: bool) -> None:
        self._writable = writable
        flags = apsw.SQLITE_OPEN_READWRITE if writable else apsw.SQLITE_OPEN_READONLY
        try:
            self._connection = apsw.Connection(str(path), flags=flags)
        except apsw.Error:
            raise SetupError(
                f"The customer database {path} cannot be opened. Check its URL and permissions."
            ) from None
        self._connection.set_busy_timeout(TIMEOUT_SECONDS * 1000)
        self._connection.execute("PRAGMA foreign_keys=ON")

    def folded(self, name: str) -> str:
        return name.lower()

    def begin(self) -> None:
        self.rows("BEGIN IMMEDIATE" if self._writable else "BEGIN")

    def _execute(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        try:
            return list(self._connection.execute(sql, parameters))
        except apsw.ReadOnlyError as error:
            if getattr(error, "extendedresult", 0) != apsw.SQLITE_READONLY_ROLLBACK:
                raise
        # A writer was killed. SQLite rolls that back only when a connection that may write reads.
        path, flags = self._connection.filename, apsw.SQLITE_OPEN_READWRITE
        with closing(apsw.Connection(path, flags=flags)) as repairing:
            repairing.set_busy_timeout(TIMEOUT_SECONDS * 1000)
            repairing.pragma("schema_version")
        return list(self._connection.execute(sql, parameters))

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self._connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
        try:
            return self._execute(sql, parameters)
        except (apsw.BusyError, apsw.InterruptError):
            raise UnavailableError(
                "The customer database did not answer in time. Nothing changed; try again."
            ) from None
        except (apsw.SQLError, apsw.NotADBError) as error:
            raise SetupError(
                f"The customer database does not fit the mapping ({error}). "
                "Correct [customers] in the policy; `portvakt doctor` checks it."
            ) from None
        except (apsw.Error, UnicodeDecodeError) as error:
            raise FailedError(
                "The customer database refused. Nothing changed.", quoted=str(error)
            ) from None

    def commit(self) -> None:
        try:
            self._connection.execute("COMMIT")
        except apsw.Error as error:
            if self._writable and not self._connection.in_transaction:
                raise UnknownOutcomeError("The customer database failed as it saved.") from error
            kind = UnavailableError if isinstance(error, apsw.BusyError) else FailedError
            raise kind(
                "The customer database could not save. Nothing changed.", quoted=str(error)
            ) from None

    def close(self) -> None:
        self._connection.close(force=True)

    def spellings(self, key: str) -> tuple[Any, Any]:
        return key, int(key) if re.fullmatch(r"-?[0-9]{1,18}", key) else key

    def parameter(self, stored: Any) -> Any:
        return stored

    def contains(self, column: str, word: str) -> tuple[str, str]:
        classes = (f"[{cases(c)}]" if c.isalpha() or c in "*?[" else c for c in word)
        return f"{column} GLOB ?", f"*{''.join(classes)}*"

    def lock_table(self, table: str) -> None:
        """A writing transaction has the whole file already."""

    def columns(self) -> list[Row]:
        return self.rows(
            f"SELECT t.name, c.name, c.pk > 0 FROM {_TABLES}, pragma_table_info(t.name) c "
            "WHERE t.name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY t.name, c.cid"
        )

    def references(self) -> list[Row]:
        return self.rows(
            f"SELECT t.name, k.`from`, k.`table` FROM {_TABLES}, pragma_foreign_key_list(t.name) k"
        )

    def lacks_index(self, table: str, column: str) -> bool:
        query = f"SELECT 1 FROM {self.table(table)} WHERE {self.quote(column)} = 1"
        return any(step[3].startswith("SCAN") for step in self.rows(f"EXPLAIN QUERY PLAN {query}"))
