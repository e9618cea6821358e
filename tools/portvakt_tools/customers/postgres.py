"""An operator's PostgreSQL database."""

import re
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import errors

from portvakt_policies.errors import FailedError, SetupError, UnavailableError, UnknownOutcomeError
from portvakt_tools.customers.database import (
    TIMEOUT_SECONDS,
    Connection,
    Row,
    WrongTypeError,
    cases,
)

_NAME = (
    "CASE WHEN pg_table_is_visible({0}.oid) THEN {0}.relname::text "
    "ELSE {0}.relnamespace::regnamespace::text || '.' || {0}.relname END"
)


class PostgresConnection(Connection):
    quote_mark = '"'
    # Unlike FOR UPDATE, this cannot deadlock with another writer's foreign key check.
    row_lock = " FOR NO KEY UPDATE"

    def __init__(self, url: str, *, writable: bool) -> None:
        self._writable = writable
        try:
            self._connection = psycopg.connect(
                url,
                autocommit=True,
                connect_timeout=TIMEOUT_SECONDS,
                tcp_user_timeout=3000 * TIMEOUT_SECONDS,
                client_encoding="utf8",
                fallback_application_name="portvakt",
                # Prepared statements do not survive every connection pooler.
                prepare_threshold=None,
            )
        except psycopg.OperationalError as error:
            raise UnavailableError(
                "The customer database cannot be reached. Try again later, or tell the operator.",
                quoted=str(error).partition("\n")[0],
            ) from None
        except psycopg.Error:
            # libpq's complaint would quote the URL, password and all.
            raise SetupError("The customer database's URL is malformed. Correct it.") from None

    def begin(self) -> None:
        # Each statement has to see what was committed while it waited for a lock.
        mode = "READ COMMITTED" if self._writable else "REPEATABLE READ READ ONLY"
        self.rows(
            f"BEGIN ISOLATION LEVEL {mode}; SET LOCAL TIME ZONE 'UTC'; "
            f"SET LOCAL statement_timeout = '{TIMEOUT_SECONDS}s'"
        )

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        try:
            cursor = self._connection.execute(sql.replace("?", "%s"), parameters or None)
            return list(cursor.fetchall()) if cursor.description else []
        except psycopg.Error as error:
            # The detail lines can hold whole rows, so they are left out.
            cause = error.diag.message_primary or type(error).__name__
            if isinstance(error, psycopg.ProgrammingError):
                raise SetupError(
                    f"The customer database does not fit the mapping ({cause}). Correct "
                    "[customers] in the policy, or the role's grants; `portvakt doctor` checks it."
                ) from None
            if isinstance(error, psycopg.OperationalError):
                raise UnavailableError(
                    "The customer database did not answer. Nothing changed; try again.",
                    quoted=cause,
                ) from None
            kind = WrongTypeError if isinstance(error, errors.DataError) else FailedError
            raise kind("The customer database refused. Nothing changed.", quoted=cause) from None

    def commit(self) -> None:
        try:
            self._connection.execute("COMMIT")
        except psycopg.Error as error:
            if self._writable and self._connection.broken:
                raise UnknownOutcomeError("The customer database went away as it saved.") from error
            kind = UnavailableError if isinstance(error, psycopg.OperationalError) else FailedError
            raise kind(
                "The customer database could not finish. Nothing changed.",
                quoted=error.diag.message_primary or "",
            ) from None

    def close(self) -> None:
        self._connection.close()

    def spellings(self, key: str) -> tuple[Any, Any]:
        return key, key

    def parameter(self, stored: Any) -> Any:
        # Text is sent untyped, and the server reads it as the column's type.
        if isinstance(stored, bool):
            return str(int(stored))
        return None if stored is None else str(stored)

    def contains(self, column: str, word: str) -> tuple[str, str]:
        classes = (f"[{cases(c)}]" if c.isalpha() else re.escape(c) for c in word)
        return f"CAST({column} AS text) ~ ?", "".join(classes)

    def lock_table(self, table: str) -> None:
        self.rows(f"LOCK TABLE {self.table(table)} IN SHARE ROW EXCLUSIVE MODE")

    def columns(self) -> list[Row]:
        return self.rows(
            f"SELECT {_NAME.format('t')}, a.attname, EXISTS ("
            "  SELECT FROM pg_index i"
            "  WHERE i.indrelid = t.oid AND i.indisprimary AND a.attnum = ANY (i.indkey)) "
            "FROM pg_class t JOIN pg_attribute a ON a.attrelid = t.oid "
            "WHERE t.relkind IN ('r', 'p', 'v', 'm') AND NOT t.relispartition "
            "AND a.attnum > 0 AND NOT a.attisdropped "
            "AND t.relnamespace::regnamespace::text !~ '^(pg_|information_schema$)' "
            "AND has_column_privilege(t.oid, a.attnum, 'SELECT') ORDER BY 1, a.attnum"
        )

    def references(self) -> list[Row]:
        return self.rows(
            f"SELECT {_NAME.format('t')}, a.attname, {_NAME.format('r')} FROM pg_constraint k "
            "JOIN pg_class t ON t.oid = k.conrelid JOIN pg_class r ON r.oid = k.confrelid "
            "JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = k.conkey[1] "
            "WHERE k.contype = 'f'"
        )

    def lacks_index(self, table: str, column: str) -> bool:
        return bool(
            self.rows(
                "SELECT 1 FROM pg_class t JOIN pg_attribute a ON a.attrelid = t.oid "
                "WHERE t.oid = to_regclass(?) AND t.relkind <> 'v' AND a.attname = ? AND NOT EXISTS"
                " (SELECT FROM pg_index i WHERE i.indrelid = t.oid AND i.indkey[0] = a.attnum)",
                (self.table(table), column),
            )
        )
