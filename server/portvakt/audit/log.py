"""Appending to the log. Nothing is ever signed on top of a head that has not been checked."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from portvakt.audit import merkle, tree
from portvakt.audit.checkpoints import MAX_KEYS, Checkpoint, KeyChain, sign_checkpoint
from portvakt.audit.errors import UnknownKeyError, VerificationError, as_damage
from portvakt.audit.files import write_whole
from portvakt.audit.keys import KEY_FILE_VARIABLE, KEY_VARIABLE, SigningKeys
from portvakt.audit.notes import MAX_NOTE_CHARACTERS, PublicKey, Signer
from portvakt.audit.record import Record, operator_record
from portvakt.audit.sealing import leaf, record_time, seal
from portvakt.audit.verifying import Anchors, verify_stored
from portvakt.home import Home, unwritable
from portvakt.store import file_locks
from portvakt.store.database import BusyError, Database, T, Transaction, database_url
from portvakt_policies.errors import SetupError

CHECKED_AT_START = 250
"""The newest records, which are verified in full. All of a long log would take seconds."""
_LOCK_WAIT_SECONDS = 10
VANISHED = "The log is empty, but a checkpoint kept apart shows that it had begun."


class Head(NamedTuple):
    checkpoint: Checkpoint
    peaks: list[bytes]
    chain: KeyChain
    signer: Signer


def kept_path(home: Home, environment: Mapping[str, str]) -> Path:
    """One file for each database, so that changing database does not look like a rollback."""
    name = "sqlite"
    if url := database_url(environment):
        from portvakt.store.postgres_connection import parse_url

        parts = {"port": "5432"} | parse_url(url)
        place = repr([parts.get(key) for key in ("host", "port", "dbname", "options", "service")])
        name = f"postgresql-{sha256(place.encode()).hexdigest()[:12]}"
    return home.root / "checkpoints" / f"{name}.checkpoint"


class AuditLog:
    """Safe to share between threads."""

    def __init__(
        self, database: Database, home: Home, environment: Mapping[str, str] = os.environ
    ) -> None:
        self.database = database
        self.home = home
        self.keys = SigningKeys(home, environment)
        self.kept_path = kept_path(home, environment)
        self._committed: Head | None = None
        self._kept = ""
        self._keeping = threading.Lock()

    def transact(
        self, work: Callable[[Transaction], T], *, sync: bool = True, wait: bool = True
    ) -> T:
        """Commit `work` together with the records that it adds to `transaction.records`."""

        def logged(transaction: Transaction) -> tuple[T, Head]:
            head = self._head(transaction)
            result = work(transaction)
            if transaction.records:
                head = _append(transaction, head, transaction.records)
            return result, head

        result, head = self.database.write(logged, sync=sync, wait=wait)
        self._remember(head)
        return result

    def check(self) -> Head:
        """Raise DamagedLogError unless the log may be extended. Begins one if there is none."""

        def load(transaction: Transaction) -> Head:
            return self._load(transaction, self.read_kept(), self._committed)

        def verify_newest(transaction: Transaction) -> None:
            signed = tree.signed_head(transaction)
            if signed is None:
                raise VerificationError(VANISHED)
            start = max(signed.checkpoint.size - CHECKED_AT_START, 0)
            verify_stored(transaction, signed, Anchors(head.signer.key), start=start)

        head = self.database.write(load)
        with as_damage():
            self.database.read(verify_newest)
        self._remember(head)
        return head

    def keep_checkpoint(self) -> None:
        """Keep the newest checkpoint apart from the database, once a power cut cannot undo it."""
        committed = self._committed
        if committed is None or committed.checkpoint.note == self._kept:
            return
        with self._keeping, _exclusively(self.home.folder("checkpoints") / "lock"):
            kept = self.read_kept()
            head = self.database.read(lambda transaction: self._load(transaction, kept, committed))
            if head.checkpoint.note != kept:
                self.database.sync()
                write_whole(self.kept_path, [head.checkpoint.note])
            self._kept = committed.checkpoint.note

    def publish(self, work: Callable[[Transaction, tree.Signed], T]) -> T:
        """Read under a checked checkpoint that may be given to others. Needs no private key."""
        kept = self.read_kept()
        if self.database.read(tree.stored_size) == 0:
            self.check()

        def checked(transaction: Transaction) -> T:
            with as_damage():
                signed = tree.signed_head(transaction)
                if signed is None:
                    raise VerificationError(VANISHED)
                if self.keys.exist():
                    self._signer(signed.chain.current)
                _peaks(transaction, signed, kept)
            self.database.sync()  # Or a power cut would make an honest log look rolled back.
            return work(transaction, signed)

        return self.database.read(checked)

    def read_kept(self) -> str | None:
        """Call this before opening a view of the database, which could otherwise be older."""
        try:
            with open(self.kept_path, encoding="utf-8", errors="replace", newline="") as file:
                return file.read(MAX_NOTE_CHARACTERS + 1)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise SetupError(f"Cannot read {self.kept_path}: {error.strerror}.") from error

    def rotate(self) -> PublicKey:
        """Hand the log over to a new key, and destroy the old one."""
        before = self.check()
        if len(before.chain.keys) == MAX_KEYS:
            raise SetupError(f"A log can have at most {MAX_KEYS} keys, and this one has.")
        signer = self.keys.successor(before.chain.keys)

        def hand_over(transaction: Transaction) -> Head:
            head = self._head(transaction)
            if head.signer.key != before.signer.key:
                raise BusyError("Another process has just rotated the key.")
            size, root = head.checkpoint[:2]
            handover = sign_checkpoint(head.signer, size, root, signer.key).note
            chain = KeyChain([*head.chain.entries, handover])
            transaction.run(
                "INSERT INTO audit_keys VALUES (?, ?)", (len(chain.handovers), handover)
            )
            record = operator_record("audit.rotate", {"key": str(signer.key)})
            return _append(transaction, head._replace(chain=chain, signer=signer), [record])

        self._remember(self.database.write(hand_over))
        self.keep_checkpoint()
        self.keys.discard(before.signer.key)
        return signer.key

    def begin(self, transaction: Transaction, records: list[Record]) -> Head:
        """Start a log, under a name of its own, in empty tables."""
        signer = self.keys.first(f"portvakt/{os.urandom(8).hex()}")
        checkpoint = sign_checkpoint(signer, 0, merkle.fold([]))
        transaction.run("INSERT INTO audit_keys VALUES (0, ?)", (str(signer.key),))
        transaction.run("INSERT INTO audit_head VALUES (?)", (checkpoint.note,))
        head = Head(checkpoint, [], KeyChain([str(signer.key)]), signer)
        return _append(transaction, head, records)

    def _remember(self, head: Head) -> None:
        # Threads get here in any order.
        if self._committed is None or head.checkpoint.size > self._committed.checkpoint.size:
            self._committed = head

    def _head(self, transaction: Transaction) -> Head:
        known = self._committed
        if known is None:
            return self._load(transaction, self.read_kept(), None)
        if transaction.row(
            "SELECT 1 FROM audit_head WHERE checkpoint = ?", (known.checkpoint.note,)
        ):
            return known
        return self._load(transaction, None, known)

    def _load(self, transaction: Transaction, kept: str | None, known: Head | None) -> Head:
        """Check a head that this process did not write, against all that it has to extend."""
        with as_damage():
            signed = tree.signed_head(transaction)
            if signed is None:
                if known or kept is not None:
                    raise VerificationError(VANISHED)
                return self.begin(transaction, [])
            chain, checkpoint = signed
            same_key = known and known.signer.key == chain.current
            signer = known.signer if known and same_key else self._signer(chain.current)
            peaks = _peaks(transaction, signed, kept)
            if known:
                chain.require(known.signer.key)
                tree.check_extends(transaction, known.checkpoint, checkpoint)
        return Head(checkpoint, peaks, chain, signer)

    def _signer(self, key: PublicKey) -> Signer:
        try:
            return self.keys.find(key)
        except UnknownKeyError as error:
            if self.database.local:
                raise
            # Far more likely than damage, and recovering would end the other replicas' log.
            raise SetupError(
                f"This process does not have the key that signs the shared log. {error} Give "
                f"every replica the same key, in {KEY_VARIABLE} or {KEY_FILE_VARIABLE}."
            ) from error


def _peaks(transaction: Transaction, signed: tree.Signed, kept: str | None) -> list[bytes]:
    peaks = tree.peaks(transaction, signed.checkpoint)
    if kept is not None:
        tree.check_extends(transaction, signed.chain.open_earlier(kept), signed.checkpoint)
    return peaks


def _append(transaction: Transaction, head: Head, records: list[Record]) -> Head:
    size, peaks = head.checkpoint.size, head.peaks.copy()
    when = record_time(transaction.now)
    for record in records:
        header, body = seal(record, size, when)
        completed = merkle.grow(peaks, size, merkle.leaf_hash(leaf(header).encode()))
        transaction.run(
            "INSERT INTO audit_records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*header, completed)
        )
        transaction.run("INSERT INTO audit_bodies VALUES (?, ?, ?, ?, ?, ?)", body)
        size += 1
    checkpoint = sign_checkpoint(head.signer, size, merkle.fold(peaks))
    transaction.run_many("UPDATE audit_head SET checkpoint = ?", [(checkpoint.note,)])
    return Head(checkpoint, peaks, head.chain, head.signer)


@contextmanager
def _exclusively(lock: Path) -> Iterator[None]:
    """Keep out other processes, though not other threads."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    try:
        while not file_locks.try_lock(lock, 0):
            if time.monotonic() > deadline:
                raise BusyError(f"Another process holds {lock}. Try again.")
            time.sleep(0.005)
    except OSError as error:
        raise unwritable(lock, error) from error
    try:
        yield
    finally:
        file_locks.unlock(lock, 0)
