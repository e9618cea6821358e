"""Keeping a damaged log as evidence, and starting a new one that refers to it."""

import hashlib
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import apsw

from portvakt.audit.errors import DamagedLogError, VerificationError
from portvakt.audit.inspection import is_sound, verify_log
from portvakt.audit.log import AuditLog
from portvakt.audit.record import operator_record
from portvakt.audit.sealing import RECOVERY
from portvakt.audit.verifying import Anchors
from portvakt.home import Home, unwritable
from portvakt.store.database import SQLITE_FILE, StoreError, Transaction, open_database
from portvakt_policies.errors import SetupError

_TABLES = ("audit_head", "audit_keys", "audit_records", "audit_bodies")
# A full disk or a lock is no reason to give up a database.
_UNREADABLE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError)


class Recovered(NamedTuple):
    problem: str
    evidence: Path
    state_kept: bool
    """False if tokens, approvals and the rest were in a file that could not be read."""


def recover(home: Home, environment: Mapping[str, str] = os.environ) -> Recovered | None:
    """Does nothing, and returns None, if the log is whole."""
    problem, readable = _diagnose(home, environment)
    if not problem:
        return None
    name = f"{time.strftime('%Y%m%d_%H%M%S', time.gmtime())}_{os.urandom(2).hex()}"
    evidence = home.folder("evidence") / name
    try:
        evidence.mkdir(mode=0o700)
        if not readable:
            for file in home.root.glob(f"{SQLITE_FILE}*"):
                file.rename(evidence / file.name)
        with closing(open_database(home, environment)) as database:
            log = AuditLog(database, home, environment)
            database.write(lambda transaction: _restart(transaction, log, evidence, problem))
            log.check()
            log.keep_checkpoint()
    except OSError as error:
        raise unwritable(evidence, error) from error
    return Recovered(problem, evidence, readable)


def _diagnose(home: Home, environment: Mapping[str, str]) -> tuple[str, bool]:
    """What is wrong, if anything, and whether the rest of the database can be kept."""
    try:
        with closing(open_database(home, environment)) as database:
            log = AuditLog(database, home, environment)
            try:
                verify_log(log, Anchors())
                log.check()
            except (VerificationError, DamagedLogError) as error:
                if database.local:
                    return str(error), is_sound(database)
                if not log.keys.exist():
                    raise SetupError("Set the log's signing key, or a new one, first.") from error
                return str(error), True
    except StoreError as error:
        if not isinstance(error.__cause__, _UNREADABLE):
            raise
        return f"The database is unreadable: {error.__cause__}.", False
    return "", True


def _restart(transaction: Transaction, log: AuditLog, evidence: Path, problem: str) -> None:
    """Copies under the write lock, so that no record can slip between the copy and the end."""
    body = {"problem": problem, "evidence": str(evidence), "kept_checkpoint": log.read_kept()}
    try:
        head = transaction.row("SELECT checkpoint FROM audit_head")
    except UnicodeDecodeError:
        head = None
    body["last_checkpoint"] = str(head[0]) if head else None
    if log.database.local:
        body["evidence_sha256"] = _keep_sqlite(log.home.root / SQLITE_FILE, evidence / SQLITE_FILE)
    else:
        body["evidence_tables"] = f"audit_*_{evidence.name}"
    for table in _TABLES:
        if not log.database.local:
            transaction.run(f"CREATE TABLE {table}_{evidence.name} AS SELECT * FROM {table}")
        transaction.run(f"DELETE FROM {table}")
    # Whoever damaged the log may know its key, or have planted one.
    for file in (*log.keys.files(), log.kept_path):
        if file.exists():
            (evidence / file.parent.name).mkdir(mode=0o700, exist_ok=True)
            shutil.move(file, evidence / file.parent.name)
    log.begin(transaction, [operator_record(RECOVERY, body)])


def _keep_sqlite(source: Path, target: Path) -> str:
    if not target.exists():
        target.touch(0o600)
        with (
            closing(apsw.Connection(str(source))) as old,
            closing(apsw.Connection(str(target))) as copy,
            copy.backup("main", old, "main") as backup,
        ):
            backup.step()
    with open(target, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
