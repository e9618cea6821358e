"""What each session has read and had approved, shared between processes, for the gate."""

import json
from collections.abc import Sequence

from portvakt.scanning.patterns import utf8
from portvakt.sessions.memory_stains import carry, forget_sources, pack, stain, stained, unpack
from portvakt.store.database import Transaction
from portvakt_policies.gate import Bound, Knowledge, Reading, vouchers
from portvakt_policies.vocabulary import Effect, Facts, Json, Trust

__all__ = [
    "Reading",
    "carry",
    "erase",
    "lately",
    "prune",
    "recall",
    "remember",
    "stain",
    "stained",
    "vouch",
]

LIFETIME = 8 * 3600
SESSION_BYTES = 4 << 20
READING_BYTES = 1 << 20
_ROW_BYTES = 256
"""What a row counts for besides its text, so that empty readings are bounded too."""
_TRIM_EVERY = 1 << 18
_SOURCE_CHARACTERS = 300
_ADDRESS_MARKS = (b"://", b"www.", b"@")
_MOST_ADDRESSES = 200
_AROUND_MARK = 200
_LATELY = 10
_BLANK = "whole = 0, source = ?, authors = '', content = ?"


def remember(tx: Transaction, session: str, reading: Reading, *, keep_text: bool) -> None:
    content = utf8(reading.text[: READING_BYTES + 1])
    if not keep_text and not reading.authors:
        content, whole = _addresses(content), not content
    else:
        content, whole = content[:READING_BYTES], len(content) <= READING_BYTES
    source = pack(reading.source[:_SOURCE_CHARACTERS])
    # A cut text may end in half a link, which its authors never wrote.
    authors = json.dumps(reading.authors) if reading.authors and whole else ""
    before = tx.rows("SELECT max(upto) FROM readings WHERE session = ?", (session,))[0][0] or 0
    upto = before + _ROW_BYTES + len(source) + len(authors) + len(content)
    flags = int(reading.suspicious), int(whole)
    tx.run(
        "INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (session, upto, tx.now, reading.call, str(reading.trust), *flags, source, authors, content),
    )
    if upto > SESSION_BYTES and upto // _TRIM_EVERY != before // _TRIM_EVERY:
        _trim(tx, session, upto - SESSION_BYTES)
    if reading.bound:
        _remember_bound(tx, session, reading.bound)


def _addresses(content: bytes) -> bytes:
    """Roughly the words that hold links and mail addresses. They only say where one came from."""
    found: list[bytes] = []
    for mark in _ADDRESS_MARKS:
        at = content.find(mark)
        while at >= 0 and len(found) < _MOST_ADDRESSES:
            before = content[max(at - 64, 0) : at + 1].rsplit(None, 1)[-1]
            after = content[at : at + _AROUND_MARK].split(None, 1)[0]
            found.append(before[:-1] + after)
            at = content.find(mark, at + len(after))
    return b"\n".join(found)


def _trim(tx: Transaction, session: str, upto: int) -> None:
    """Drop the oldest rows. The newest of them stays, blank, to show that something is missing."""
    older = "FROM readings WHERE session = ? AND upto"
    last = tx.rows(f"SELECT max(upto) {older} <= ?", (session, upto))[0][0] or 0
    tx.run(f"DELETE {older} < ?", (session, last))
    tx.run(
        f"UPDATE readings SET {_BLANK} WHERE session = ? AND upto = ?", (b"", b"", session, last)
    )


def _remember_bound(tx: Transaction, session: str, bound: Bound) -> None:
    # The latest two that differ are enough: any change differs from one of them.
    latest = json.dumps(sorted(bound))
    other = tx.row(
        "SELECT bound, time FROM read_bounds WHERE session = ? AND bound <> ? ORDER BY time DESC",
        (session, latest),
    )
    tx.run("DELETE FROM read_bounds WHERE session = ?", (session,))
    kept = [(latest, tx.now), other] if other else [(latest, tx.now)]
    tx.run_many("INSERT INTO read_bounds VALUES (?, ?, ?)", [(session, *row) for row in kept])


def recall(
    tx: Transaction, session: str, scope: str, facts: Facts, declared: Sequence[str] = ()
) -> Knowledge:
    """What the gate needs in order to judge these facts, and no more."""
    bounds: tuple[Bound, ...] = ()
    if facts.bound and facts.effect not in (Effect.READ, Effect.FETCH):
        stored = tx.rows(
            "SELECT bound FROM read_bounds WHERE session = ? AND time > ?",
            (session, tx.now - LIFETIME),
        )
        bounds = tuple(tuple(map(tuple, json.loads(bound))) for (bound,) in stored)
    if not facts.urls and facts.effect is not Effect.MESSAGE:
        return Knowledge(bounds=bounds, declared=tuple(declared))
    since = tx.now - LIFETIME
    wanted = "" if facts.effect is Effect.MESSAGE else "AND length(content) > 0"
    rows = tx.rows(
        "SELECT call, source, trust, content, authors, suspicious, whole FROM readings "
        f"WHERE session = ? AND time > ? {wanted} ORDER BY upto",
        (session, since),
    )
    readings = tuple(
        Reading(
            call,
            unpack(source),
            Trust(trust),
            unpack(content),
            tuple(json.loads(authors)) if authors else (),
            bool(suspicious),
        )
        for call, source, trust, content, authors, suspicious, _ in rows
    )
    vouched = tx.rows("SELECT voucher FROM vouchers WHERE scope = ? AND time > ?", (scope, since))
    return Knowledge(
        readings,
        incomplete=not all(row[-1] for row in rows),
        bounds=bounds,
        vouched=frozenset(voucher for (voucher,) in vouched),
        declared=tuple(declared),
    )


def vouch(tx: Transaction, session: str, scope: str, facts: Facts) -> None:
    """A person approved this call, so its destinations need no new question for a while."""
    tx.run_many(
        "INSERT INTO vouchers VALUES (?, ?, ?, ?)",
        [(scope, voucher, session, tx.now) for voucher in vouchers(facts)],
    )


def lately(tx: Transaction, session: str) -> list[Json]:
    """The latest readings, and the latest suspicious ones however much followed. Newest first."""
    select = (
        "SELECT upto, call, time, source, trust, suspicious FROM readings "
        "WHERE session = ? AND time > ? AND suspicious >= ? ORDER BY upto DESC LIMIT ?"
    )
    rows = {
        row[0]: row[1:]
        for least in (0, 1)
        for row in tx.rows(select, (session, tx.now - LIFETIME, least, _LATELY))
    }
    return [
        {
            "call": call,
            "time": time,
            "source": unpack(source),
            "trust": trust,
            "suspicious": bool(n),
        }
        for _, (call, time, source, trust, n) in sorted(rows.items(), reverse=True)
    ]


def prune(tx: Transaction) -> None:
    for table in ("readings", "read_bounds", "vouchers"):
        tx.run(f"DELETE FROM {table} WHERE time <= ?", (tx.now - LIFETIME,))


def erase(tx: Transaction, sessions: Sequence[str], before: float | None = None) -> None:
    """Erase what is kept of these sessions, and also all that is older than `before`.

    Blank rows stay until they expire, so that erasing never lets more through.
    """
    chosen: list[tuple[str, str | float]] = [("session = ?", session) for session in sessions]
    if before is not None:
        chosen.append(("time < ?", before))
    for where, value in chosen:
        forget_sources(tx, f"source IN (SELECT source FROM readings WHERE {where})", value)
        tx.run(f"UPDATE readings SET {_BLANK} WHERE {where}", (b"", b"", value))
        tx.run(
            f"UPDATE read_bounds SET bound = ? WHERE {where}", ('[["somewhere", "else"]]', value)
        )
        tx.run(f"DELETE FROM vouchers WHERE {where}", (value,))
    if before is not None:
        forget_sources(tx, "time < ?", before)
