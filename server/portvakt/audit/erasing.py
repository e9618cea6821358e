"""Erasing personal data. Leaves stay, so the log verifies, and each erasure is a record."""

from typing import Any

from portvakt.actions import erasure
from portvakt.audit import tree
from portvakt.audit.errors import as_damage
from portvakt.audit.log import AuditLog
from portvakt.audit.reading import names_customer
from portvakt.audit.record import operator_record
from portvakt.audit.sealing import ERASURE, leaf, record_time
from portvakt.audit.verifying import check_seal
from portvakt.store.database import Transaction
from portvakt_tools.customers import unsent

# Calls in one transaction, so that servers are not kept waiting.
BATCH = 2000
_BOTH = "audit_records r JOIN audit_bodies b USING (number)"
# The log's account of itself has to outlast any erasure.
_ERASABLE = "NOT (r.event = 'admin' AND substr(r.tool, 1, 6) = 'audit.')"


def erase(log: AuditLog, *, customer: str | None = None, before: float | None = None) -> int:
    """Erase the calls that tell of a customer, or began before a time. Returns how many records."""
    if customer is not None and before is None:
        (condition, values), scope = names_customer(customer), {"by": "customer"}
    elif before is not None and customer is None:
        moment = record_time(before)
        condition, values, scope = "r.time < ?", [moment], {"by": "date", "before": moment}
    else:
        raise ValueError("Erase either by customer or by time.")
    after, total = -1, 0

    def erase_batch(transaction: Transaction) -> tuple[int | None, int]:
        found = transaction.rows(
            f"SELECT number, r.call FROM {_BOTH} WHERE number > ? AND {_ERASABLE} "
            f"AND {condition} ORDER BY number LIMIT {BATCH}",
            [after, *values],
        )
        numbers = _erase_calls(transaction, list({call for _, call in found}))
        transaction.records.append(operator_record(ERASURE, {**scope, "records": _runs(numbers)}))
        if len(found) == BATCH:
            return found[-1][0], len(numbers)
        erasure.erase(transaction, customer=customer, before=before)
        return None, len(numbers)

    while True:
        last, count = log.transact(erase_batch)
        total += count
        if last is None:
            break
        after = last
    log.keep_checkpoint()
    unsent.erase(log.home.folder("tools"), customer=customer, before=before)
    log.database.scrub()
    return total


def _erase_calls(transaction: Transaction, calls: list[Any]) -> list[int]:
    if not calls:
        return []
    rows = transaction.stream(
        f"SELECT {tree.LEAF_COLUMNS}, salt, body FROM {_BOTH} "
        f"WHERE call IN ({', '.join('?' * len(calls))}) AND {_ERASABLE}",
        calls,
    )
    numbers = []
    with as_damage():
        for row in rows:
            # Erasing a forged body would remove the only sign of the forgery.
            check_seal(row[0], leaf(row).encode(), row[-2], str(row[-1]).encode())
            numbers.append(row[0])
    transaction.run_many("DELETE FROM audit_bodies WHERE number = ?", [(n,) for n in numbers])
    return sorted(numbers)


def _runs(numbers: list[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number:
            runs[-1][1] += 1
        else:
            runs.append([number, number + 1])
    return runs
