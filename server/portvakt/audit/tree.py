"""The tree as the database holds it. Nothing read here is trusted until a signature covers it."""

from collections.abc import Sequence
from typing import NamedTuple

from portvakt.audit import merkle
from portvakt.audit.checkpoints import Checkpoint, KeyChain, open_checkpoint
from portvakt.audit.errors import VerificationError
from portvakt.audit.sealing import HEADER, leaf
from portvakt.store.database import Transaction

LEAF_COLUMNS = ", ".join(("number", *HEADER, "seal"))


class Signed(NamedTuple):
    chain: KeyChain
    checkpoint: Checkpoint


def signed_head(transaction: Transaction) -> Signed | None:
    """The newest checkpoint, if the log's own keys signed it. None before the log begins."""
    try:
        heads = transaction.rows("SELECT checkpoint FROM audit_head")
        entries = transaction.rows("SELECT entry FROM audit_keys ORDER BY number")
    except UnicodeDecodeError:
        raise VerificationError("The log's checkpoint or keys are not text.") from None
    if not heads and not entries and not stored_size(transaction):
        return None
    if len(heads) != 1:
        raise VerificationError(f"The log has {len(heads)} newest checkpoints, not one.")
    chain = KeyChain([entry for (entry,) in entries])
    return Signed(chain, open_checkpoint(heads[0][0], chain.current))


def stored_size(transaction: Transaction) -> int:
    last = transaction.rows("SELECT max(number) FROM audit_records")[0][0]
    return 0 if last is None else int(last) + 1


def hashes(transaction: Transaction, spans: Sequence[merkle.Span]) -> list[bytes]:
    """The hash of each node, in one query."""
    nodes = [merkle.complete_subtrees(span) for span in spans]
    numbers = sorted({end - 1 for parts in nodes for _, end in parts})
    if not numbers:
        return []
    marks = ", ".join("?" * len(numbers))
    query = f"SELECT number, hashes FROM audit_records WHERE number IN ({marks})"
    stored: dict[int, object] = dict(transaction.rows(query, numbers))

    def subtree(start: int, end: int) -> bytes:
        joined = stored.get(end - 1)
        if not isinstance(joined, bytes):
            raise VerificationError(f"Record {end - 1} is missing, or has lost its hashes.")
        offset = ((end - start).bit_length() - 1) * merkle.HASH_BYTES
        return joined[offset : offset + merkle.HASH_BYTES]

    return [merkle.fold([subtree(*part) for part in parts]) for parts in nodes]


def peaks(transaction: Transaction, head: Checkpoint) -> list[bytes]:
    """What the next append builds on, checked against the signed root."""
    if (size := stored_size(transaction)) != head.size:
        raise VerificationError(f"It holds {size} records, but {head.size} were signed.")
    found = hashes(transaction, merkle.complete_subtrees((0, head.size)))
    if merkle.fold(found) != head.root:
        raise VerificationError("Its records are not those that were signed.")
    return found


def prove(transaction: Transaction, number: int, head: Checkpoint) -> list[bytes]:
    """The proof that the record, as it is stored now, is under `head`."""
    proof = hashes(transaction, merkle.inclusion_spans(number, head.size))
    row = transaction.row(f"SELECT {LEAF_COLUMNS} FROM audit_records WHERE number = ?", (number,))
    node = merkle.leaf_hash(leaf(row).encode()) if row else b""
    merkle.check_inclusion(number, head.size, node, proof, head.root)
    return proof


def check_extends(transaction: Transaction, old: Checkpoint, head: Checkpoint) -> None:
    check_not_shorter(old, head)
    if old.size:
        proof = hashes(transaction, merkle.consistency_spans(old.size, head.size))
        merkle.check_consistency(old.size, old.root, head.size, head.root, proof)


def check_not_shorter(old: Checkpoint, head: Checkpoint) -> None:
    if old.size > head.size:
        raise VerificationError(
            f"Record {head.size} is missing: a checkpoint kept apart has {old.size} records, so "
            "the log was cut or rolled back."
        )
