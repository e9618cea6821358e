"""How much of some content a session has read, counted from its start."""

from typing import TYPE_CHECKING

from portvakt.store.database import Transaction

if TYPE_CHECKING:
    from portvakt_tools.contract import Seen

# An OS user's session outlives any conversation, so what it read long ago no longer counts.
SEEN_SECONDS = 8 * 3600


def note(transaction: Transaction, session: str, part: "Seen") -> None:
    if part.if_seen and not has_seen(transaction, session, part.if_seen):
        return
    now = transaction.now
    if part.start == 0:
        transaction.run_many(
            "INSERT INTO seen VALUES (?, ?, ?, ?, ?) ON CONFLICT (session, key) DO UPDATE SET"
            " known = excluded.known, length = excluded.length, expires = excluded.expires"
            " WHERE seen.known < excluded.known OR seen.expires < ?"
            " OR (seen.known = excluded.known AND seen.expires < excluded.expires - 60)",
            [(session, part.key, part.end, part.length, now + SEEN_SECONDS, now)],
        )
    else:
        transaction.run(
            "UPDATE seen SET known = ? WHERE session = ? AND key = ? AND known BETWEEN ? AND ?",
            (part.end, session, part.key, part.start, part.end),
        )


def has_seen(transaction: Transaction, session: str, key: str) -> bool:
    found = transaction.row(
        "SELECT 1 FROM seen WHERE session = ? AND key = ? AND known >= length AND expires > ?",
        (session, key, transaction.now),
    )
    return found is not None


def prune(transaction: Transaction) -> None:
    transaction.run("DELETE FROM seen WHERE expires < ?", (transaction.now,))
