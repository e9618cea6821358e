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
    if abs(transaction.now - earlier.finished) >= REPEAT_SECONDS:
        return False
    changed_since = transaction.row(
        "SELECT 1 FROM actions WHERE session = ? AND number > ? AND effect NOT IN ('read', 'fetch')"
        " AND state NOT IN ('held', 'rejected', 'lapsed', 'failed') LIMIT 1",
        (earlier.session, earlier.details.last_number),
    )
    return changed_since is None


def would_double(transaction: Transaction, action: Action) -> str:
    """The first call that this one would send or pay again, or, for all we know, do again."""
    if action.effect in (Effect.READ, Effect.FETCH):
        return ""
    twice = "state = 'unknown'"
    values: list[object] = [action.fingerprint]
    if action.effect in (Effect.MESSAGE, Effect.MONEY):
        # A call that a person approved counts from when it ran.
        twice += (
            " OR state IN ('staged', 'running', 'done')"
            " AND (created > ? OR approver IS NOT NULL AND finished > ?)"
        )
        values += [transaction.now - REPEAT_SECONDS] * 2
    row = transaction.row(
        f"SELECT id FROM actions WHERE fingerprint = ? AND ({twice}) ORDER BY number LIMIT 1",
        values,
    )
    return row[0] if row else ""
