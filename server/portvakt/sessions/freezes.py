"""Stopping an agent, or all of them, at once and in every process."""

from portvakt.acts import record_act
from portvakt.store.database import Transaction
from portvakt_policies.vocabulary import Json

EVERYONE = "*"


def freeze(transaction: Transaction, agent: str, *, by: str, why: str = "") -> None:
    why = why or "An operator froze it."
    if transaction.run(
        "INSERT INTO freezes VALUES (?, ?, ?) ON CONFLICT (agent) DO NOTHING",
        (agent, transaction.now, why),
    ):
        record_act(transaction, "freeze", agent, {"by": by, "message": why})


def unfreeze(transaction: Transaction, agent: str, *, by: str) -> None:
    if transaction.run("DELETE FROM freezes WHERE ? IN (agent, '*')", (agent,)):
        record_act(transaction, "unfreeze", agent, {"by": by})


def is_frozen(transaction: Transaction, agent: str) -> bool:
    return transaction.row("SELECT 1 FROM freezes WHERE agent IN (?, '*')", (agent,)) is not None


def list_freezes(transaction: Transaction) -> list[Json]:
    rows = transaction.rows("SELECT agent, since, why FROM freezes ORDER BY since")
    return [{"agent": agent, "since": since, "why": why} for agent, since, why in rows]
