"""Moving a SQLite installation to PostgreSQL: every table, byte for byte, or nothing."""

from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

from portvakt import deployment
from portvakt.audit import tree
from portvakt.audit.errors import as_damage
from portvakt.audit.files import write_whole
from portvakt.audit.inspection import verify_log
from portvakt.audit.log import AuditLog
from portvakt.audit.verifying import Anchors, verify_stored
from portvakt.home import Home
from portvakt.store.database import (
    MOVED_FILE,
    SQLITE_FILE,
    URL_VARIABLE,
    Database,
    Transaction,
    UncertainCommitError,
    open_database,
)
from portvakt.store.locks import Locks
from portvakt.store.migrations import migrate, table_names
from portvakt.store.sqlite import SqliteDatabase
from portvakt_policies.errors import SetupError

_LEFT_BEHIND = ("processes", "last_commits")
_BEGUN = "A move to PostgreSQL has begun. Run `portvakt database move` to finish it.\n"
_FINISHED = "This installation has moved to PostgreSQL.\n"


class Moved(NamedTuple):
    records: int
    unfinished: int
    """Actions that wait for a process of their own deployment."""


def move(home: Home, environment: Mapping[str, str]) -> Moved:
    """Safe to run again after an interruption."""
    if not (home.root / SQLITE_FILE).exists():
        raise SetupError(f"There is no {home.root / SQLITE_FILE} to move. Check PORTVAKT_HOME.")
    with (
        closing(SqliteDatabase(home.root / SQLITE_FILE)) as source,
        closing(open_database(home, environment)) as target,
    ):
        migrate(source)
        old = AuditLog(source, home, {**environment, URL_VARIABLE: ""})
        old.check()
        with as_damage():
            verify_log(old, Anchors())
        # The write lock is held throughout, so that no record comes after the copy.
        moved = source.write(lambda reading: _hand_over(reading, source, target, home))
        new = AuditLog(target, home, environment)
        new.check()
        new.keep_checkpoint()
    write_whole(home.root / MOVED_FILE, [_FINISHED])
    return moved


def _hand_over(reading: Transaction, source: Database, target: Database, home: Home) -> Moved:
    processes = reading.rows("SELECT id FROM processes")
    if any(deployment.is_alive(Locks(source), process) for (process,) in processes):
        raise SetupError("A server is still using the SQLite database. Stop it, and move again.")
    signed = tree.signed_head(reading)
    if signed is None:
        raise SetupError("The SQLite database has no log to move.")
    marker = home.root / MOVED_FILE
    moved_before = marker.exists()

    def copy(writing: Transaction) -> None:
        if (present := tree.signed_head(writing)) is not None:
            if not moved_before or signed.chain.current not in present.chain.keys:
                raise SetupError(
                    "The PostgreSQL database already has a log. Move into a new database, "
                    "before any server uses it."
                )
            with as_damage():
                return tree.check_extends(writing, signed.checkpoint, present.checkpoint)
        if moved_before and marker.read_text(encoding="utf-8") == _FINISHED:
            raise SetupError(
                "This installation has already moved to another database. A second copy would "
                "fork its log, and carry out waiting calls again. Use pg_dump on that database."
            )
        for table in table_names():
            if table not in _LEFT_BEHIND:
                marks = ", ".join("?" for _ in reading.rows(f"PRAGMA table_info({table})"))
                rows = reading.stream(f"SELECT * FROM {table}")
                writing.run_many(f"INSERT INTO {table} VALUES ({marks})", rows)
        writing.run(f"ANALYZE {', '.join(table_names())}")
        with as_damage():
            verify_stored(writing, signed, Anchors(signed.chain.current))
        # Before the commit, so that the two databases are never both in use.
        write_whole(marker, [_BEGUN])
        committing.append(True)
        return None

    committing: list[bool] = []
    try:
        target.write(copy)
    except Exception as error:
        if committing and not moved_before and not isinstance(error, UncertainCommitError):
            marker.unlink()
        raise
    ((unfinished,),) = reading.rows("SELECT count(*) FROM actions WHERE finished IS NULL")
    return Moved(signed.checkpoint.size, unfinished)
