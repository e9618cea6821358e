"""Looks up invoices. The customer comes from the session, so the model cannot choose another."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from pathlib import Path

from portvakt import Context, tool

MOST_LISTED = 100


class Status(StrEnum):
    PAID = "paid"
    UNPAID = "unpaid"


@dataclass
class Invoice:
    number: int
    issued: date
    due: date
    total: Decimal
    outstanding: Decimal

    @property
    def status(self) -> Status:
        return Status.UNPAID if self.outstanding > 0 else Status.PAID


@dataclass
class Statement:
    currency: str
    found: int
    outstanding: Decimal
    latest: list[Invoice]


def connect() -> sqlite3.Connection:
    if named := os.environ.get("ACCOUNTING_DATABASE"):
        return sqlite3.connect(f"{Path(named).resolve().as_uri()}?mode=ro", uri=True)
    sample = sqlite3.connect(":memory:")
    sample.executescript(Path(__file__).with_name("sample.sql").read_text(encoding="utf-8"))
    return sample


def kroner(ore: int) -> Decimal:
    return Decimal(ore).scaleb(-2)


# Trust is "own" because the result holds no text that a customer wrote.
@tool(permission="invoices.read", effect="read", trust="own", needs_customer=True)
def find_invoices(
    context: Context, status: Status | None = None, issued_from: date | None = None
) -> Statement:
    """The customer's latest invoices, and what is outstanding on all that match."""
    with closing(connect()) as database:
        rows = database.execute(
            "SELECT number, issued, due, total, total - paid FROM invoices"
            " WHERE customer = ? AND issued >= ? ORDER BY issued DESC",
            (context.customer, (issued_from or date.min).isoformat()),
        ).fetchall()
    day = date.fromisoformat
    invoices = (
        Invoice(number, day(issued), day(due), kroner(total), kroner(left))
        for number, issued, due, total, left in rows
    )
    found = [invoice for invoice in invoices if status in (None, invoice.status)]
    outstanding = sum((invoice.outstanding for invoice in found), kroner(0))
    return Statement("NOK", len(found), outstanding, found[:MOST_LISTED])
