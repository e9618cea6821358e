"""Removing actions' personal data: on request, and when they can no longer be undone."""

import json
from collections.abc import Sequence
from typing import Any

from portvakt.actions import action as actions
from portvakt.actions import decisions
from portvakt.sessions import memory
from portvakt.store.database import Transaction

KEEP_SECONDS = 30 * 24 * 3600


def erase(transaction: Transaction, *, customer: str | None, before: float | None) -> None:
    """Forget a customer, or all that is older than a time. Money totals stay."""
    if customer is None:
        # What still waits is today's work, however old the request.
        chosen = actions.select(transaction, "finished < ?", (before,))
        sessions = _ids(transaction, "coalesce(ended, expires) < ?", (before,))
    else:
        touching = actions.select(
            transaction, "customer = ? OR details LIKE ?", (customer, '%"customers": %')
        )
        chosen = [it for it in touching if customer in (it.customer, *it.details.customers)]
        sessions = _ids(transaction, "customer = ?", (customer,))
        transaction.run("DELETE FROM grants WHERE customer = ?", (customer,))
    for action in chosen:
        if action.state in actions.WAITING:
            action.user_name = action.customer = None
            action.details.customers = []
            decisions.lapse(transaction, action, "Its customer's data was erased.")
        _forget(transaction, action.id)
    memory.erase(
        transaction, sorted({*sessions, *(it.session for it in chosen if customer)}), before
    )
    for session in sessions:
        transaction.run("DELETE FROM seen WHERE session = ?", (session,))
        transaction.run("DELETE FROM sessions WHERE id = ?", (session,))


def prune(transaction: Transaction) -> None:
    old = transaction.now - KEEP_SECONDS
    for (action_id,) in transaction.rows(
        "SELECT id FROM actions WHERE finished < ? AND details != '{}' LIMIT 5000", (old,)
    ):
        _forget(transaction, action_id)
    transaction.run("DELETE FROM action_events WHERE time < ?", (old,))
    transaction.run(
        "DELETE FROM sessions WHERE expires < ? AND id NOT IN (SELECT session FROM actions)", (old,)
    )


def _ids(transaction: Transaction, where: str, parameters: Sequence[Any]) -> list[str]:
    return [
        row[0] for row in transaction.rows(f"SELECT id FROM sessions WHERE {where}", parameters)
    ]


def _forget(transaction: Transaction, action_id: str) -> None:
    for table in ("snapshots", "action_events"):
        transaction.run(f"DELETE FROM {table} WHERE action = ?", (action_id,))
    transaction.run(
        "DELETE FROM actions WHERE id = ? AND payee IS NULL AND finished IS NOT NULL", (action_id,)
    )
    transaction.run(
        "UPDATE actions SET user_name = NULL, customer = NULL, fingerprint = '', details = ?"
        " WHERE id = ?",
        (json.dumps({}), action_id),
    )
