"""Connections to PostgreSQL: many statements to a round trip, and no long wait in an outage.

This is libpq's pipeline mode, without psycopg's cursors, which cannot stop waiting for a server
that has gone silent.
"""

import math
import selectors
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from portvakt.store import postgres_dialect as dialect
from portvakt.store.database import (
    URL_VARIABLE,
    BusyError,
    OutageError,
    Row,
    StatementError,
    StoreError,
)
from portvakt_policies.errors import SetupError

Statement = tuple[str, Sequence[Any]]

_FIRST_CONNECT_SECONDS = 6
_CONNECT_SECONDS = 2  # The least that libpq allows.
_SILENCE_SECONDS = 0.5
_STATEMENT_SECONDS = 60
_MAX_PREPARED = 300
_PREPARABLE = (b"SELECT", b"INSERT", b"UPDATE", b"DELETE", b"BEGIN", b"COMMIT", b"ROLLBACK")
_UNHURRIED = (b"CREATE", b"ALTER", b"VACUUM", b"ANALYZE")
_DEFAULTS = {
    "fallback_application_name": "portvakt",
    "keepalives_idle": 3,
    "keepalives_interval": 1,
    "tcp_user_timeout": 6000,
}
_SETTINGS = {
    "bytea_output": "hex",
    "extra_float_digits": "1",
    "standard_conforming_strings": "on",
    "client_min_messages": "error",
    "jit": "off",
    "lock_timeout": "10s",
    # So that the locks of a machine that has vanished end.
    "tcp_keepalives_idle": "5",
    "tcp_keepalives_interval": "2",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "11000",
}
_SET_UP: list[Statement] = [
    *(("SELECT set_config(?, ?, false)", setting) for setting in _SETTINGS.items()),
    # With this off, a crash of PostgreSQL alone loses commits.
    (
        "SELECT set_config('synchronous_commit', 'on', false)"
        " WHERE current_setting('synchronous_commit') = 'off'",
        (),
    ),
]


def parse_url(url: str) -> dict[str, Any]:
    # libpq's own complaints quote the URL, or the part of a password that it took for a host.
    with suppress(psycopg.Error, UnicodeError):
        if url.startswith(("postgresql://", "postgres://")):
            parts = conninfo_to_dict(url)
            named = f"{parts.get('host')}{parts.get('dbname')}"
            if "@" not in named and not str(parts.get("port", "")).strip("0123456789,"):
                return parts
    raise SetupError(
        f"{URL_VARIABLE} must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any "
        "@, / or % in the password percent-encoded. Unset it to use SQLite."
    )


class Server:
    """Makes connections, and knows when the server has gone silent."""

    def __init__(self, url: str) -> None:
        self._parts = _DEFAULTS | parse_url(url) | {"client_encoding": "utf8"}
        self.heard = -math.inf
        """When any connection last got an answer."""
        self.closed = False
        self._silent = threading.Lock()

    def connect(self) -> "Connection":
        self.check()
        started = time.monotonic()
        try:
            connection = Connection(self, self._open())
        except psycopg.Error as error:
            self._note_failure(started)
            raise outage(str(error).partition("\n")[0]) from None
        connection.exchange(_SET_UP)
        return connection

    def check(self) -> None:
        """Refuse at once what could only wait in vain."""
        if self._silent.locked():
            raise outage("it does not answer")

    def probe(self) -> None:
        """Tell a slow statement from a silent server, for `check`."""
        started = time.monotonic()
        if started - self.heard >= _SILENCE_SECONDS and not self._silent.locked():
            try:
                self._open().close()
                self.heard = time.monotonic()
            except psycopg.Error:
                self._note_failure(started)

    def _open(self) -> psycopg.Connection[Any]:
        seconds = _CONNECT_SECONDS if self.heard > -math.inf else _FIRST_CONNECT_SECONDS
        parts: dict[str, Any] = {"connect_timeout": seconds} | self._parts
        return psycopg.connect(autocommit=True, **parts)

    def _note_failure(self, started: float) -> None:
        # A quick refusal needs no remembering, and so service resumes with the next call.
        now = time.monotonic()
        if now - max(started, self.heard) > 1 and self._silent.acquire(blocking=False):
            threading.Thread(target=self._await_answer, name="portvakt-probe", daemon=True).start()

    def _await_answer(self) -> None:
        try:
            while not self.closed:
                started = time.monotonic()
                try:
                    return self._open().close()
                except psycopg.Error:
                    if time.monotonic() - started < 1:
                        return None
        finally:
            self._silent.release()


class Connection:
    """For one thread at a time. Any fault closes it, which rolls its transaction back."""

    def __init__(self, server: Server, opened: psycopg.Connection[Any]) -> None:
        self._server = server
        self._opened = opened
        self.wire = opened.pgconn
        if self.wire.parameter_status(b"server_encoding") != b"UTF8":
            opened.close()
            raise SetupError("The PostgreSQL database must be made with ENCODING 'UTF8'.")
        self.wire.enter_pipeline_mode()
        self._selector = selectors.DefaultSelector()
        self._socket = self.wire.socket
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._prepared: dict[tuple[bytes, tuple[int, ...]], bytes] = {}
        self._unanswered = 0
        self._deadline = 0.0
        self.closed = False

    def exchange(self, statements: Sequence[Statement], *, wait: bool = True) -> list[PGresult]:
        """One round trip. Without `wait`, the answers are skipped by the next one."""
        self._deadline = time.monotonic() + _STATEMENT_SECONDS
        try:
            if self.closed:
                raise outage("the connection was lost")
            wanted = [flag for sql, values in statements for flag in self._send(sql, values)]
            self.wire.pipeline_sync()
            self._unanswered += 1
            while self.wire.flush():
                self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                self._await_server()
                self._selector.modify(self._socket, selectors.EVENT_READ)
            if not wait:
                return []
            while self._unanswered:
                results = self._receive()
                self._unanswered -= 1
            self._server.heard = time.monotonic()
            return [result for result, keep in zip(results, wanted, strict=True) if keep]
        except psycopg.Error as error:
            self.close()
            raise outage("the connection was lost") from error
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.closed = True
        self._selector.close()
        self._opened.close()

    def _send(self, sql: str, parameters: Sequence[Any]) -> tuple[bool, ...]:
        """Says, for each result that it will bring, whether that is the statement's own."""
        text = dialect.translate(sql)
        types, values = dialect.dump(parameters)
        formats = dialect.formats(types)
        if name := self._prepared.get((text, types)):
            self.wire.send_query_prepared(name, values, formats)
            return (True,)
        if text.startswith(_PREPARABLE) and len(self._prepared) < _MAX_PREPARED:
            name = self._prepared[text, types] = b"s%d" % len(self._prepared)
            self.wire.send_prepare(name, text, types)
            self.wire.send_query_prepared(name, values, formats)
            return (False, True)
        if text.startswith(_UNHURRIED):
            self._deadline = math.inf
        self.wire.send_query_params(text, values, types, formats)
        return (True,)

    def _receive(self) -> list[PGresult]:
        wire, results = self.wire, list[PGresult]()
        while True:
            while wire.is_busy():
                self._await_server()
            if (result := wire.get_result()) is None:
                if wire.status:
                    raise outage("the connection was lost")
            elif (status := result.status) == ExecStatus.PIPELINE_SYNC:
                return results
            elif status == ExecStatus.FATAL_ERROR:
                raise _explain(result)
            else:
                results.append(result)

    def _await_server(self) -> None:
        while not self._selector.select(_SILENCE_SECONDS):
            if time.monotonic() > self._deadline:
                raise outage(f"a statement took over {_STATEMENT_SECONDS} seconds")
            self._server.probe()
            if not self._selector.select(0):
                self._server.check()
        self.wire.consume_input()


def rows_of(result: PGresult) -> list[Row]:
    value, numbers = result.get_value, range(result.ntuples)
    columns = []
    for column in range(result.nfields):
        load = dialect.loader(result.ftype(column))
        columns.append([None if (it := value(n, column)) is None else load(it) for n in numbers])
    return list(zip(*columns, strict=True))


def outage(cause: str) -> OutageError:
    return OutageError(
        f"Cannot use PostgreSQL: {cause.rstrip('.')}. Try again shortly; if it lasts, check the "
        f"server and {URL_VARIABLE}."
    )


def _explain(result: PGresult) -> StoreError:
    # Only the first line, since the details can hold whole rows.
    state, severity, message = (
        (result.error_field(field) or b"").decode(errors="replace")
        for field in (
            DiagnosticField.SQLSTATE,
            DiagnosticField.SEVERITY_NONLOCALIZED,
            DiagnosticField.MESSAGE_PRIMARY,
        )
    )
    if severity != "ERROR":
        return outage(message or "the connection was lost")
    if state == "25006":
        return outage(message)  # It has become a standby. A new connection may find the primary.
    if state == "55P03":
        return BusyError("Another program keeps the database locked. Try again.")
    if state == "42501":
        return StoreError(
            f"PostgreSQL refuses this role: {message}. Setting up, migrating, erasing and "
            f"recovering need the owner's URL in {URL_VARIABLE}, and a server's role gets its "
            "rights from `portvakt database setup`."
        )
    return StatementError(f"PostgreSQL refused a statement: {message}.")
