"""Copies that the server cannot alter. Each record is sent at least once, and in order."""

import os
import socket
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from portvakt.audit import lines, tree
from portvakt.audit.errors import ShippingError, VerificationError
from portvakt.audit.log import AuditLog
from portvakt.home import owner_only
from portvakt.store.database import Transaction

if TYPE_CHECKING:
    from portvakt_policies.sections.audit import Audit

MAX_BATCH_RECORDS = 10_000
_BATCH_CHARACTERS = 2**23
_LOCK_NUMBER = int.from_bytes(b"ship")
_shipping = threading.Lock()


class Destination(Protocol):
    name: str

    def is_lost(self) -> bool:
        """Whether what was sent is known to be gone, so that it has to be sent again."""

    def send(self, log_name: str, start: int, end: int, batch: bytes) -> None:
        """Return once the batch is safely stored, or raise ShippingError."""


class AppendOnlyFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = f"file://{socket.gethostname()}/{path.as_posix().lstrip('/')}"

    def is_lost(self) -> bool:
        return not os.path.exists(self._path) or not os.path.getsize(self._path)

    def send(self, log_name: str, start: int, end: int, batch: bytes) -> None:
        try:
            with open(self._path, "a+b", opener=owner_only) as file:
                file.seek(max(file.tell() - 1, 0))
                torn = file.read(1) not in (b"", b"\n")
                file.write(b" (interrupted)\n" + batch if torn else batch)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise ShippingError(f"Cannot append to {self._path}: {error.strerror}.") from error


def ship(
    log: AuditLog, settings: "Audit", environment: Mapping[str, str] = os.environ
) -> dict[str, int]:
    """Send what is new, and return how many records went to each destination.

    Returns nothing if another process is at it. One destination's outage holds up no other.
    """
    destinations: list[Destination] = []
    if settings.file:
        destinations.append(AppendOnlyFile(Path(settings.file).expanduser()))
    if settings.s3:
        from portvakt.audit.s3 import LockedBucket

        destinations.append(LockedBucket(settings.s3, environment))
    sent, failures = {}, []
    with _shipping:
        if not log.database.try_lock(_LOCK_NUMBER):
            return {}
        try:
            for destination in destinations:
                try:
                    sent[destination.name] = _catch_up(log, destination, settings.ship_bodies)
                except ShippingError as error:
                    failures.append(str(error))
        finally:
            log.database.unlock(_LOCK_NUMBER)
    if failures:
        raise ShippingError(" ".join([*failures, "The records wait for the next try."]))
    return sent


def _catch_up(log: AuditLog, destination: Destination, bodies: bool) -> int:
    signed = log.publish(lambda _, signed: signed)
    log_name = signed.chain.current.name
    key = f"{log_name} {destination.name}"
    query = "SELECT shipped FROM audit_shipments WHERE destination = ?"
    row = log.database.read(lambda transaction: transaction.row(query, (key,)))
    first = start = end = 0 if row is None or destination.is_lost() else row[0]

    def read(transaction: Transaction) -> list[str]:
        return _batch(transaction, signed, start, bodies)

    def confirm(transaction: Transaction) -> None:
        transaction.run(
            "INSERT INTO audit_shipments VALUES (?, ?) "
            "ON CONFLICT (destination) DO UPDATE SET shipped = excluded.shipped",
            (key, end),
        )

    while start < signed.checkpoint.size:
        records = log.database.read(read)
        end = start + len(records)
        batch = lines.heading_line(lines.COPY, signed) + "".join(records)
        destination.send(log_name, start, end, batch.encode())
        log.database.write(confirm)
        start = end
    return int(start - first)


def _batch(transaction: Transaction, signed: tree.Signed, start: int, bodies: bool) -> list[str]:
    records: list[str] = []
    length = 0
    end = min(start + MAX_BATCH_RECORDS, signed.checkpoint.size)
    # In small steps, since a half-read stream would hold on to its view of the database.
    while start < end and length < _BATCH_CHARACTERS:
        stop = min(start + 50, end)
        step = list(lines.record_lines(transaction, start, stop, bodies=bodies))
        if len(step) != stop - start:
            raise VerificationError("A record is missing. Run `portvakt audit verify`.")
        records += step
        length += sum(map(len, step))
        start = stop
    return records
