"""Removing actions' personal data: on request, and when they can no longer be undone."""

import json

from portvakt.actions import action as actions
from portvakt.actions import decisions, grants
from portvakt.actions.action import Action
from portvakt.sessions import memory
from portvakt.store.database import Transaction

KEEP_SECONDS = 30 * 24 * 3600
_NOTHING_WAITS = "id NOT IN (SELECT session FROM actions WHERE finished IS NULL)"


def erase(transaction: Transaction, *, customer: str | None, before: float | None) -> None:
    """Forget a customer, or all that is older than a time, once the log has. Money totals stay."""
    if customer is not None:
        _erase_customer(transaction, customer)
    elif before is not None:
        _erase_before(transaction, before)


def _erase_customer(transaction: Transaction, customer: str) -> None:
    candidates = actions.select(
        transaction, "customer = ? OR details LIKE ?", (customer, '%"customers": %')
    )
    chosen = [it for it in candidates if customer in (it.customer, *it.details.customers)]
    for action in chosen:
        _lapse_namelessly(transaction, action)
        _forget(transaction, action.id)
    grants.erase(transaction, customer)
    _drop_webhooks(transaction, customer, {action.id for action in chosen})
    # A session that is bound to nobody can have read about the customer too.
    readers = transaction.rows(
        "SELECT id FROM sessions WHERE customer = ? UNION SELECT session FROM readings"
        " WHERE length(source) > 0 AND NOT EXISTS (SELECT 1 FROM audit_records r"
        " JOIN audit_bodies b ON b.number = r.number WHERE r.call = readings.call)",
        (customer,),
    )
    sessions = sorted({*(row[0] for row in readers), *(action.session for action in chosen)})
    memory.erase(transaction, sessions)
    transaction.run_many(
        "UPDATE sessions SET open_source = 'open content' WHERE id = ? AND open_source != ''",
        [(session,) for session in sessions],
    )
    transaction.run(
        "DELETE FROM seen WHERE session IN (SELECT id FROM sessions WHERE customer = ?)",
        (customer,),
    )
    # The row of a JWT's session is all that keeps a revoked JWT from being used again.
    transaction.run(
        "DELETE FROM sessions WHERE customer = ? AND (kind != 'jwt' OR ended IS NULL)", (customer,)
    )
    transaction.run("UPDATE sessions SET user_name = NULL WHERE customer = ?", (customer,))


def _erase_before(transaction: Transaction, before: float) -> None:
    """What still waits is today's work, however old the request."""
    for (action_id,) in transaction.rows("SELECT id FROM actions WHERE finished < ?", (before,)):
        _forget(transaction, action_id)
    memory.erase(transaction, (), before)
    transaction.run("DELETE FROM webhook_queue WHERE queued < ?", (before,))
    transaction.run(
        f"DELETE FROM sessions WHERE kind = 'token' AND (ended < ? OR expires < ?)"
        f" AND {_NOTHING_WAITS}",
        (before, min(before, transaction.now)),
    )
    # The next sign-in brings the name back.
    transaction.run(
        "UPDATE sessions SET user_name = NULL WHERE kind = 'jwt' AND created < ?"
        f" AND {_NOTHING_WAITS}",
        (before,),
    )


def _lapse_namelessly(transaction: Transaction, action: Action) -> None:
    if action.state in actions.WAITING:
        action.user_name = action.customer = None
        action.details.customers = []
        decisions.lapse(transaction, action, "Its customer's data was erased.")


def _drop_webhooks(transaction: Transaction, customer: str, calls: set[str]) -> None:
    for message, body in transaction.rows("SELECT id, body FROM webhook_queue"):
        data = json.loads(body)["data"]
        if data.get("id") in calls or data.get("customer") == customer:
            transaction.run("DELETE FROM webhook_queue WHERE id = ?", (message,))


def prune(transaction: Transaction) -> None:
    old = transaction.now - KEEP_SECONDS
    for (action_id,) in transaction.rows(
        "SELECT id FROM actions WHERE finished < ? AND (fingerprint != '' OR payee IS NULL)"
        " LIMIT 5000",
        (old,),
    ):
        _forget(transaction, action_id)
    transaction.run("DELETE FROM action_events WHERE time < ?", (old,))
    transaction.run(f"DELETE FROM sessions WHERE expires < ? AND {_NOTHING_WAITS}", (old,))


def _forget(transaction: Transaction, action_id: str) -> None:
    for table in ("snapshots", "action_arguments", "action_events"):
        transaction.run(f"DELETE FROM {table} WHERE action = ?", (action_id,))
    transaction.run(
        "DELETE FROM actions WHERE id = ? AND payee IS NULL AND finished IS NOT NULL", (action_id,)
    )
    transaction.run(
        "UPDATE actions SET user_name = NULL, customer = NULL, fingerprint = '', details = '{}'"
        " WHERE id = ?",
        (action_id,),
    )
