"""Marks files and records that may hold text from the open world, so that it stays `open`."""

from collections.abc import Iterable, Sequence

from portvakt.store.database import Transaction

_UNNAMED = b"open content"
_AT_OR_BELOW = "FROM stains WHERE target >= ? AND target < ?"
_ADD = (
    "INSERT INTO stains VALUES (?, ?, ?) "
    "ON CONFLICT (target) DO UPDATE SET source = excluded.source, time = excluded.time"
)


def pack(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def unpack(data: bytes) -> str:
    return str(data, "utf-8", "replace")


def _key(target: str) -> bytes:
    # Many file systems ignore case. Where one does not, a namesake is marked too, which is safe.
    return pack(target.replace("\\", "/").rstrip("/").casefold() + "/")


def _span(target: str) -> tuple[bytes, bytes]:
    key = _key(target)
    return key, key[:-1] + b"0"  # The character after the slash.


def stain(tx: Transaction, targets: Iterable[str], source: str) -> None:
    """A session that has read open content from `source` changes these targets."""
    name = pack(source[:300]) or _UNNAMED
    tx.run_many(_ADD, [(_key(target), name, tx.now) for target in targets])


def carry(tx: Transaction, moves: Iterable[tuple[str, str]]) -> None:
    """Copy marks to where content goes. The old ones stay, since a move can be undone."""
    for old, new in moves:
        cut, start = len(_key(old)), _key(new)
        marks = tx.rows(f"SELECT target, source, time {_AT_OR_BELOW}", _span(old))
        tx.run_many(_ADD, [(start + target[cut:], *rest) for target, *rest in marks])


def stained(tx: Transaction, origins: Sequence[str]) -> str:
    """The open source behind any of these targets or anything below them, or an empty string."""
    for origin in origins:
        if mark := tx.row(f"SELECT source {_AT_OR_BELOW} LIMIT 1", _span(origin)):
            return unpack(mark[0])
    return ""


def forget_sources(tx: Transaction, where: str, value: str | float) -> None:
    """A source can name a person. The mark itself stays."""
    tx.run(f"UPDATE stains SET source = ? WHERE {where}", (_UNNAMED, value))
