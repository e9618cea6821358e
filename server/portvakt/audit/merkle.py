"""The Merkle tree of RFC 6962, section 2.1. Arithmetic only: it stores nothing.

A span is the leaves from `start` up to, but not including, `end`.
"""

from collections.abc import Sequence
from hashlib import sha256

from portvakt.audit.errors import VerificationError

HASH_BYTES = 32
Span = tuple[int, int]


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf).digest()


def fold(peaks: Sequence[bytes]) -> bytes:
    """The root over complete subtrees, given from left to right."""
    if not peaks:
        return sha256().digest()
    root = peaks[-1]
    for peak in peaks[-2::-1]:
        root = sha256(b"\1" + peak + root).digest()
    return root


def grow(peaks: list[bytes], size: int, node: bytes) -> bytes:
    """Add a leaf's hash to the peaks of a tree of `size` leaves.

    Returns the hashes of the subtrees that end with that leaf, joined, smallest first.
    """
    completed = node
    while size & 1:
        node = sha256(b"\1" + peaks.pop() + node).digest()
        completed += node
        size >>= 1
    peaks.append(node)
    return completed


def complete_subtrees(span: Span) -> list[Span]:
    """Split a node of the tree into complete subtrees: one for each bit of its width."""
    start, end = span
    parts = []
    while start < end:
        width = 1 << ((end - start).bit_length() - 1)
        parts.append((start, start + width))
        start += width
    return parts


def _descend(index: int, size: int, *, to_leaf: bool) -> tuple[Span, list[Span]]:
    """Walk down to a leaf, or only to the first node that ends with it.

    Returns that node, and the siblings on the way from it back to the root.
    """
    start, end = 0, size
    siblings = []
    while end > index + 1 or (to_leaf and start < index):
        middle = start + (1 << ((end - start - 1).bit_length() - 1))
        if index < middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return (start, end), siblings[::-1]


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The nodes whose hashes prove a leaf (section 2.1.1)."""
    if not 0 <= index < size:
        raise VerificationError(f"A log of {size} records has no record {index}.")
    return _descend(index, size, to_leaf=True)[1]


def check_inclusion(
    index: int, size: int, node: bytes, proof: Sequence[bytes], root: bytes
) -> None:
    spans = inclusion_spans(index, size)
    _check_shape([node, *proof], len(spans) + 1)
    for (start, _), sibling in zip(spans, proof, strict=True):
        node = fold([sibling, node] if start < index else [node, sibling])
    if node != root:
        raise VerificationError(f"Record {index} is not in the signed log.")


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """The nodes whose hashes prove that a tree grew from an older one (section 2.1.2)."""
    if not 0 < old_size <= size:
        raise VerificationError(f"A log of {size} records cannot extend one of {old_size}.")
    last, siblings = _descend(old_size - 1, size, to_leaf=False)
    return [last, *siblings] if last[0] else siblings


def check_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    spans = consistency_spans(old_size, size)
    _check_shape(proof, len(spans))
    path = list(zip(spans, proof, strict=True))
    # An old tree that is complete is itself a node of the new one, so the proof leaves it out.
    old = new = old_root if old_size.bit_count() == 1 or not path else path.pop(0)[1]
    for (start, _), sibling in path:
        if start < old_size:
            old, new = fold([sibling, old]), fold([sibling, new])
        else:
            new = fold([new, sibling])
    if (old, new) != (old_root, root):
        raise VerificationError(f"The first {old_size} records are not those that were signed.")


def _check_shape(hashes: Sequence[bytes], count: int) -> None:
    if len(hashes) != count or any(len(node) != HASH_BYTES for node in hashes):
        raise VerificationError("The proof has the wrong number or length of hashes.")
