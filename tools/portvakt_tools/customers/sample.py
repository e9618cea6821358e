"""A made-up shop, for trying the tools before any database is named."""

import os
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from portvakt_policies.errors import SetupError
from portvakt_policies.sections.customers import Customers, Mark, Orders, Profiles, Refunds

FILE_NAME = "sample-shop-1.sqlite"
"""Holds the version: another schema gets another file."""

_SHOP = """
CREATE TABLE customers (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL,
    phone TEXT, address TEXT, notes TEXT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers,
    placed_at TEXT NOT NULL, status TEXT NOT NULL, total TEXT NOT NULL, items TEXT);
CREATE TABLE refunds (
    id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL REFERENCES orders,
    amount TEXT NOT NULL, refunded_at TEXT NOT NULL, call TEXT UNIQUE);
CREATE TABLE tombstones (customer_id INTEGER PRIMARY KEY REFERENCES customers, deleted_at TEXT);
CREATE TABLE revocations (customer_id INTEGER PRIMARY KEY REFERENCES customers, revoked_at TEXT);
CREATE INDEX orders_by_customer ON orders (customer_id, placed_at);
CREATE INDEX refunds_by_order ON refunds (order_id);

INSERT INTO customers VALUES
    (1, 'Kari Nordmann', 'kari@example.com', '+1 202 555 0101', '1 Example Road, Ålesund',
     'Prefers e-mail to phone calls.'),
    (2, 'Sven Svensson', 'sven@example.com', '+1 202 555 0102', '2 Sample Street, Malmö',
     'Leave parcels with the neighbour.'),
    (3, 'Jane Doe', 'jane@example.com', '+1 202 555 0103', '3 Pattern Place, Duluth', NULL),
    (4, 'Matti Meikäläinen', 'matti@example.com', NULL, '4 Model Lane, Oulu', NULL);
INSERT INTO orders VALUES
    (1001, 1, '2026-09-14', 'delivered', '24.90', 'Wool socks, two pairs'),
    (1002, 1, '2026-10-30', 'delivered', '79.50', 'Head torch'),
    (1003, 1, '2026-12-02', 'delivered', '349.00', 'Two-person tent'),
    (2001, 2, '2026-08-21', 'delivered', '18.00', 'Trail map'),
    (2002, 2, '2026-11-11', 'delivered', '64.95', 'Camping stove'),
    (2003, 2, '2026-12-12', 'shipped', '289.00', 'Down sleeping bag'),
    (3001, 3, '2026-10-05', 'delivered', '120.00', 'Rain jacket'),
    (3002, 3, '2026-12-18', 'unpaid', '45.00', 'Vacuum flask');
INSERT INTO refunds VALUES (1, 3001, '20.00', '2026-10-12 09:30:00', NULL);
"""


def with_sample_mapping(settings: Customers) -> Customers:
    mapping = {
        "currency": "USD",
        "minor_units": False,
        "profiles": Profiles(
            table="customers",
            id="id",
            name=("name",),
            email="email",
            fields={name: name for name in ("phone", "address", "notes")},
            editable=("name", "email", "phone", "address", "notes"),
        ),
        "orders": Orders(
            table="orders",
            id="id",
            customer="customer_id",
            total="total",
            date="placed_at",
            status="status",
            paid_statuses=("paid", "shipped", "delivered"),
            fields={"items": "items"},
        ),
        "refunds": Refunds(
            table="refunds", order="order_id", amount="amount", time="refunded_at", call="call"
        ),
        "tombstones": Mark(table="tombstones", customer="customer_id", column="deleted_at"),
        "revocations": Mark(table="revocations", customer="customer_id", column="revoked_at"),
    }
    return settings.model_copy(update=mapping)


def create(path: Path) -> None:
    """Others see a whole shop or none, and a shop that is in use is never replaced."""
    import apsw

    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, FILE_NAME)
            draft.touch(mode=0o600)
            with closing(apsw.Connection(str(draft))) as connection, connection:
                connection.execute(_SHOP)
            with suppress(FileExistsError):
                os.link(draft, path)
    except (OSError, apsw.Error) as error:
        raise SetupError(
            f"The sample shop cannot be made in {path.parent} ({error}). Check PORTVAKT_HOME."
        ) from None
