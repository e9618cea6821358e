"""Calls made again: same session, tool and arguments."""

from portvakt.actions import action as actions
from portvakt.actions.action import Action, Stage
from portvakt.store.database import Transaction
from portvakt_policies.vocabulary import Effect

REPEAT_SECONDS = 10 * 60


def latest(transaction: Transaction, fingerprint: str) -> Action | None:
    found = actions.select(
        transaction, "fingerprint = ? ORDER BY number DESC LIMIT 1", (fingerprint,)
    )
    return found[0] if found else None


def joins(transaction: Transaction, earlier: Action) -> bool:
    """Whether a repeat only asks how an earlier, held call went."""
    if not earlier.details.was_held:
        return False
    if earlier.finished is None:
        return True
    # Once the agent knows that a question lapsed, it has to be able to ask it anew.
    if earlier.state is Stage.LAPSED and earlier.details.told:
        return False
    if transaction.now - earlier.finished >= REPEAT_SECONDS:
        return False
    changed_since = transaction.row(
        "SELECT 1 FROM actions WHERE session = ? AND number > ? AND created >= ?"
        " AND effect NOT IN ('read', 'fetch') AND state NOT IN ('held', 'rejected', 'lapsed')",
        (earlier.session, earlier.number, earlier.finished),
    )
    return changed_since is None


def would_double(transaction: Transaction, action: Action) -> str:
    """The first recent call that this one would send, pay or, for all we know, do again."""
    if action.effect in (Effect.READ, Effect.FETCH):
        return ""
    sends = action.effect in (Effect.MESSAGE, Effect.MONEY)
    states = "'staged', 'running', 'unknown', 'done'" if sends else "'unknown'"
    row = transaction.row(
        f"SELECT id FROM actions WHERE fingerprint = ? AND state IN ({states}) AND created > ?"
        " ORDER BY number LIMIT 1",
        (action.fingerprint, transaction.now - REPEAT_SECONDS),
    )
    return row[0] if row else ""
