"""Verifying records: every hash is recomputed from the stored bytes, in one pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from portvakt.audit import merkle, tree
from portvakt.audit.checkpoints import Checkpoint
from portvakt.audit.errors import VerificationError
from portvakt.audit.lines import Entry
from portvakt.audit.notes import PublicKey
from portvakt.audit.sealing import (
    ERASURE,
    RECOVERY,
    SALT_BYTES,
    body_beginning,
    leaf,
    read_body,
    seal_of,
)
from portvakt.store.database import Transaction

Progress = Callable[[int, int], None]
"""Told how many records are done, and how many there are."""

_PROGRESS_STEP = 8192
_ERASURE, _RECOVERY = (
    f'"event":"admin","agent":"","tool":"{act}"'.encode() for act in (ERASURE, RECOVERY)
)


@dataclass
class Verified:
    key: PublicKey | None = None
    """The key that signs now. None if no log has begun."""
    records: int = 0
    without_body: int = 0
    checkpoints: list[int] = field(default_factory=list)
    """The sizes of the separately kept checkpoints that it extends."""
    recovered: bool = False
    """Whether it was started in place of a damaged log."""


@dataclass(frozen=True)
class Anchors:
    """What the verifier holds apart from the log."""

    key: PublicKey | None = None
    checkpoints: Sequence[str] = ()

    def open(self, signed: tree.Signed) -> list[Checkpoint]:
        if self.key:
            signed.chain.require(self.key)
        return [signed.chain.open_earlier(note) for note in self.checkpoints]


def verify_entries(
    entries: Iterable[Entry],
    signed: tree.Signed,
    anchors: Anchors,
    progress: Progress | None = None,
    *,
    earlier: Sequence[Checkpoint] = (),
    bodies_required: bool = True,
    start: int = 0,
    peaks_at_start: Sequence[bytes] = (),
) -> Verified:
    head, kept = signed.checkpoint, anchors.open(signed)
    roots = [head, *kept, *earlier, *signed.chain.handovers]
    due = sorted((each for each in roots if each.size >= start), reverse=True)
    verified = Verified(signed.chain.current, head.size, checkpoints=[each.size for each in kept])
    peaks = list(peaks_at_start)
    unexplained = bytearray()
    size, vouched = start, 0

    def check_roots() -> int:
        nonlocal vouched
        while due and due[-1].size == size:
            if due.pop().root != merkle.fold(peaks):
                raise VerificationError(
                    f"The first bad record is among {vouched} to {max(size - 1, 0)}: they are not "
                    "those that a checkpoint signed."
                )
            vouched = size
        return due[-1].size if due else -1

    next_due = check_roots()
    for index, leaf_bytes, stated, salt, body in entries:
        if index != size:
            raise VerificationError(f"Record {size} is missing or moved: {index} is in its place.")
        if size == head.size:
            raise VerificationError(f"Record {size} was added after the signed checkpoint.")
        completed = merkle.grow(peaks, size, merkle.leaf_hash(leaf_bytes))
        if stated != completed and stated != completed[: merkle.HASH_BYTES]:
            raise VerificationError(f"Record {size} was changed.")
        if salt is None or body is None:
            unexplained.append(bodies_required)
            verified.without_body += 1
        else:
            check_seal(size, leaf_bytes, salt, body)
            unexplained.append(False)
            if _ERASURE in leaf_bytes:
                _explain(unexplained, start, size, body)
        if not size:
            verified.recovered = _RECOVERY in leaf_bytes
        size += 1
        if size == next_due:
            next_due = check_roots()
        if progress and not size % _PROGRESS_STEP:
            progress(size, head.size)

    if (bare := unexplained.find(True)) >= 0:
        raise VerificationError(
            f"Record {start + bare} has lost its body, and no erasure explains it."
        )
    if size < head.size:
        raise VerificationError(f"Record {size} is missing: {head.size} records were signed.")
    if due:
        tree.check_not_shorter(due[0], head)
    return verified


def check_seal(index: int, leaf_bytes: bytes, salt: bytes, body: bytes) -> None:
    # HMAC pads its key with zeros, so the length counts too.
    sound = isinstance(salt, bytes) and len(salt) == SALT_BYTES
    if not sound or seal_of(salt, body).encode() != leaf_bytes[-66:-2]:
        raise VerificationError(f"Record {index} was changed: its body does not match its seal.")


def _explain(unexplained: bytearray, offset: int, index: int, body: bytes) -> None:
    try:
        for start, end in read_body(body.decode())["records"]:
            if not 0 <= start < end <= index:
                raise ValueError
            low, high = max(start - offset, 0), max(end - offset, 0)
            unexplained[low:high] = bytes(high - low)
    except (ValueError, TypeError, KeyError):
        raise VerificationError(f"Record {index} is a malformed erasure.") from None


def verify_stored(
    transaction: Transaction,
    signed: tree.Signed,
    anchors: Anchors,
    progress: Progress | None = None,
    *,
    start: int = 0,
) -> Verified:
    """Verify the database's records from `start` on."""
    peaks = tree.hashes(transaction, merkle.complete_subtrees((0, start)))
    entries = _stored_entries(transaction, start)
    verified = verify_entries(entries, signed, anchors, progress, start=start, peaks_at_start=peaks)
    for table in ("audit_records", "audit_bodies"):
        stray = f"SELECT number FROM {table} WHERE number < 0 OR number >= ? LIMIT 1"
        if row := transaction.row(stray, (verified.records,)):
            raise VerificationError(f"Record {row[0]} is outside what was signed.")
    return verified


def _stored_entries(transaction: Transaction, position: int) -> Iterator[Entry]:
    rows = transaction.stream(
        f"SELECT {tree.LEAF_COLUMNS}, hashes, customers, session, person, salt, body "
        "FROM audit_records LEFT JOIN audit_bodies USING (number) "
        "WHERE number >= ? ORDER BY number",
        (position,),
    )
    try:
        for row in rows:
            hashes, customers, session, person, salt, body = row[9:]
            # One hash for the leaf, and one for each subtree that it completes.
            whole = len(hashes) == merkle.HASH_BYTES * (row[0] ^ (row[0] + 1)).bit_length()
            data = None if body is None else body.encode()
            yield row[0], leaf(row).encode(), hashes if whole else b"", salt, data
            if body and not body.startswith(body_beginning(customers, session, person)):
                raise VerificationError(
                    f"Record {position} was changed: it is filed under another session, user or "
                    "customer than its body names."
                )
            position += 1
    except (AttributeError, TypeError, UnicodeDecodeError):
        raise VerificationError(f"Record {position} was changed: it is not text.") from None
