"""Checkpoints (c2sp.org/tlog-checkpoint), and the chain of keys that sign them.

A checkpoint is a signed note of the log's name, its size and its root, a line each.
"""

from collections.abc import Sequence
from typing import NamedTuple

from portvakt.audit.errors import UnknownKeyError, VerificationError
from portvakt.audit.merkle import HASH_BYTES
from portvakt.audit.notes import PublicKey, Signer, from_base64, from_decimal, to_base64

MAX_KEYS = 1000
_NEXT_KEY = "next-key "


class Checkpoint(NamedTuple):
    size: int
    root: bytes
    note: str
    extensions: tuple[str, ...] = ()


def sign_checkpoint(
    signer: Signer, size: int, root: bytes, next_key: PublicKey | None = None
) -> Checkpoint:
    """With `next_key` it is a handover: that key signs from here on."""
    text = f"{signer.key.name}\n{size}\n{to_base64(root)}\n"
    if next_key is None:
        return Checkpoint(size, root, signer.sign(text))
    extension = f"{_NEXT_KEY}{next_key}"
    return Checkpoint(size, root, signer.sign(f"{text}{extension}\n"), (extension,))


def open_checkpoint(note: object, key: PublicKey) -> Checkpoint:
    if not isinstance(note, str):
        raise VerificationError("The checkpoint is not text.")
    lines = key.open(note)[:-1].split("\n")
    if len(lines) < 3 or not all(lines):
        raise VerificationError("The checkpoint lacks its origin, size or root.")
    if lines[0] != key.name:
        raise VerificationError("The checkpoint's origin is another log.")
    size = from_decimal(lines[1], "checkpoint's size")
    root = from_base64(lines[2], "checkpoint's root")
    if len(root) != HASH_BYTES:
        raise VerificationError("The checkpoint's root is not a SHA-256 hash.")
    return Checkpoint(size, root, note, tuple(lines[3:]))


class KeyChain:
    """A log's first public key and its handovers, each checked against the key before it."""

    def __init__(self, entries: object) -> None:
        if not (
            isinstance(entries, list)
            and 0 < len(entries) <= MAX_KEYS
            and all(isinstance(entry, str) for entry in entries)
        ):
            raise VerificationError("The log's list of keys is missing or malformed.")
        self.entries: Sequence[str] = entries
        self.keys = [PublicKey.parse(entries[0])]
        self.handovers: list[Checkpoint] = []
        for note in entries[1:]:
            handover = open_checkpoint(note, self.current)
            if len(handover.extensions) != 1 or not handover.extensions[0].startswith(_NEXT_KEY):
                raise VerificationError("A handover names no next key.")
            self.keys.append(PublicKey.parse(handover.extensions[0].removeprefix(_NEXT_KEY)))
            self.handovers.append(handover)

    @property
    def current(self) -> PublicKey:
        return self.keys[-1]

    def require(self, pinned: PublicKey) -> None:
        if pinned not in self.keys:
            raise UnknownKeyError(f"The log is signed by {self.current}, not by the given key.")

    def open_earlier(self, note: str) -> Checkpoint:
        """A checkpoint from any time in the log's life, signed by the key of that time."""
        for key, handover in zip(self.keys, self.handovers, strict=False):
            try:
                checkpoint = open_checkpoint(note, key)
            except UnknownKeyError:
                continue
            if checkpoint.size > handover.size:
                raise VerificationError("The checkpoint was signed by a key after its retirement.")
            return checkpoint
        try:
            return open_checkpoint(note, self.current)
        except UnknownKeyError:
            raise UnknownKeyError(
                "The kept checkpoint is signed by none of this log's keys: the log or its key "
                "was replaced, or the checkpoint is from another log."
            ) from None
