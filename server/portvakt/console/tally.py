"""Calls, refusals and questions by the hour. The log only grows, so each part is counted once."""

import time
from collections import Counter, defaultdict
from datetime import UTC, datetime

from portvakt.audit import tree
from portvakt.store.database import Row, Transaction

HOUR = 3600
_PART = 10_000
_BUDGET_SECONDS = 0.25
_COUNT = (
    "SELECT substr(time, 1, 13), count(*),"
    " sum(CASE WHEN outcome = 'denied' AND rule <> 'joined' THEN 1 ELSE 0 END),"
    " sum(CASE WHEN outcome = 'pending' AND rule <> 'joined' THEN 1 ELSE 0 END)"
    " FROM audit_records WHERE number >= ? AND number < ? AND event = 'call' GROUP BY 1"
)
Hours = defaultdict[str, Counter[int]]
"""For each kind, the counts by hours since 1970."""


class Tally:
    def __init__(self) -> None:
        self._parts: dict[int, list[Row]] = {}

    def count(self, transaction: Transaction, first_hour: int) -> tuple[Hours, bool]:
        """The counts from that hour on, and whether there was time to finish. Call it again."""
        hours: Hours = defaultdict(Counter)
        for (raised,) in transaction.rows(
            "SELECT raised FROM alerts WHERE raised >= ?", (first_hour * HOUR,)
        ):
            hours["Alerts"][int(raised // HOUR)] += 1
        size = tree.stored_size(transaction)
        deadline, progressed = time.monotonic() + _BUDGET_SECONDS, False
        for start in reversed(range(0, size, _PART)):
            if (rows := self._parts.get(start)) is None:
                if progressed and time.monotonic() > deadline:
                    return hours, False
                found = transaction.rows(_COUNT, (start, start + _PART))
                rows = [(_hour(text), *counts) for text, *counts in found]
                if start + _PART <= size:
                    self._parts[start], progressed = rows, True
            for hour, *counts in rows:
                for kind, count in zip(("Calls", "Refusals", "Questions"), counts, strict=True):
                    hours[kind][hour] += count
            if rows and max(row[0] for row in rows) < first_hour:
                break
        return hours, True


def _hour(text: str) -> int:
    try:
        return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() // HOUR)
    except ValueError:
        return 0  # A damaged record, which verifying reports.
