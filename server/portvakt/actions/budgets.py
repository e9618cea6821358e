"""Money that is paid or on its way. An action's share counts from staging until it fails."""

import hashlib
from collections.abc import Iterable
from decimal import Decimal

from portvakt.actions.action import Action
from portvakt.store.database import Row, Transaction
from portvakt_policies.vocabulary import Money

_DAY = 24 * 3600
_SHARES = (
    "SELECT amount, state = 'done', coalesce(finished, ?) > ?, order_key, session FROM actions"
    " WHERE payee IS NOT NULL AND state IN ('staged', 'running', 'unknown', 'done')"
    " AND currency = ? AND id != ?"
    # Approved calls that do not all fit take their turns: each is checked again as it starts.
    " AND NOT (state = 'staged' AND approver IS NOT NULL AND number > ?)"
)
_NOT_YET_STORED = 2**62


def set_share(action: Action, money: Money) -> None:
    # Hashed, since totals outlive the erasure of a customer.
    action.payee = hashlib.sha256(money.payee.encode()).hexdigest()[:32]
    action.order_key = hashlib.sha256(f"{money.payee}\n{money.order}".encode()).hexdigest()[:32]
    action.amount, action.currency = str(money.amount), money.currency.upper()


def spent(transaction: Transaction, action: Action, money: Money) -> dict[str, Decimal]:
    """What counts against each budget scope, this action aside."""
    now, turn = transaction.now, action.number or _NOT_YET_STORED
    common = (now, now - _DAY, action.currency, action.id, turn)
    to_payee = transaction.rows(f"{_SHARES} AND payee = ?", (*common, action.payee))
    by_agent = transaction.rows(
        f"{_SHARES} AND agent = ? AND created > ? AND (finished IS NULL OR finished > ?)",
        # Held calls can run days after they were made.
        (*common, action.agent, now - 30 * _DAY, now - _DAY),
    )
    return {
        "order": _total(
            [row for row in to_payee if row[3] == action.order_key], money.paid_on_order
        ),
        "customer": _total([row for row in to_payee if row[2]], money.paid_today),
        "agent": _total(by_agent),
        "session": _total([row for row in by_agent if row[4] == action.session]),
    }


def _total(shares: list[Row], settled_by_back_end: Decimal = Decimal(0)) -> Decimal:
    """The back end's figure includes what we have settled, so the two are not added."""
    settled = _sum(row for row in shares if row[1])
    return max(settled, settled_by_back_end) + _sum(row for row in shares if not row[1])


def _sum(shares: Iterable[Row]) -> Decimal:
    return sum((Decimal(row[0]) for row in shares), Decimal(0))
