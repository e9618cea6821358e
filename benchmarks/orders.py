"""Time one customer's order history among five million orders, through a real server.

python benchmarks/orders.py [--orders N] [--postgres]

Every guard is on, and every reply is checked.
`--postgres` starts a throw-away PostgreSQL. Needs about 1 GB of temporary disk space.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from portvakt.harness import PORTVAKT, Connection
from portvakt_tools.customers import sample

ROOT = Path(__file__).resolve().parents[1]
ORDERS_EACH = 20
SERVERS = 10
CALLS = 100
FIRST_CUSTOMER = 10
FIRST_ORDER = 10_000


def counting(count):
    return (
        "WITH RECURSIVE numbers(n) AS "
        f"(SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count - 1})"
    )


def filling(orders, order_column, refund_column):
    """A customer's orders lie far apart, as in a shop that has run for years."""
    customers = orders // ORDERS_EACH
    return f"""
        {counting(customers)} INSERT INTO customers (id, name, email)
        SELECT n + {FIRST_CUSTOMER}, 'Customer ' || n, n || '@example.com' FROM numbers;
        {counting(orders)} INSERT INTO orders
            (id, customer_id, placed_at, status, total, {order_column})
        SELECT n + {FIRST_ORDER}, n % {customers} + {FIRST_CUSTOMER}, CURRENT_DATE, 'paid', 49.9,
            'USD' FROM numbers;
        INSERT INTO refunds (order_id, amount, refunded_at, {refund_column})
        SELECT id, 5, CURRENT_DATE, 'staff' || id FROM orders
        WHERE id >= {FIRST_ORDER + orders - customers};
        ANALYZE;
    """


@contextmanager
def sqlite_shop(folder, orders):
    path = folder / "shop.sqlite"
    sample.create(path)
    with closing(apsw.Connection(str(path))) as connection:
        connection.execute("PRAGMA cache_size=-400000; PRAGMA synchronous=OFF")
        connection.execute(filling(orders, "items", "call"))
    yield f"sqlite:///{path}", "support"


@contextmanager
def postgres_shop(folder, orders):
    import psycopg

    sys.path.insert(0, str(ROOT))
    from tests.support.postgres import Postgres

    example = ROOT / "policies" / "examples" / "shop-postgres.toml"
    server = Postgres()
    try:
        with psycopg.connect(server.url(), autocommit=True) as connection:
            connection.execute(example.with_suffix(".sql").read_text(encoding="utf-8"))
            # Checking five million foreign keys would take most of the run.
            connection.execute("SET session_replication_role = replica")
            connection.execute(filling(orders, "currency", "made_by"))
            connection.execute("CHECKPOINT")
        yield server.url(user="portvakt_shop"), str(example)
    finally:
        server.remove()


def timed_call(server, customer, customers):
    start = time.perf_counter()
    reply = server.call("get_order_history", limit=50)
    took = time.perf_counter() - start
    if reply.outcome != "done":
        raise SystemExit(reply.text)
    first = customer - FIRST_CUSTOMER + FIRST_ORDER
    expected = [
        (str(first + n * customers), "49.90", "5.00" if n == ORDERS_EACH - 1 else "0.00")
        for n in reversed(range(ORDERS_EACH))
    ]
    if [(one["id"], one["total"], one["refunded"]) for one in reply.data["orders"]] != expected:
        raise SystemExit(f"Wrong orders for customer {customer}: {reply.text}")
    return took * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=5_000_000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    customers = options.orders // ORDERS_EACH
    shop = postgres_shop if options.postgres else sqlite_shop
    first_calls, later_calls = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        shop(Path(folder), customers * ORDERS_EACH) as (url, policy),
    ):
        environment = os.environ | {"PORTVAKT_HOME": folder, "PORTVAKT_CUSTOMERS_URL": url}
        for number in random.Random(1).sample(range(customers), SERVERS):
            customer = number + FIRST_CUSTOMER
            command = [*PORTVAKT, "serve", "--policy", policy, "--customer", str(customer)]
            with Connection(command, environment) as server:
                server.initialize()
                server.tools()
                server.call("get_customer_profile")  # Connects.
                first, *later = (timed_call(server, customer, customers) for _ in range(CALLS))
            first_calls.append(first)
            later_calls += later
    print(f"{ORDERS_EACH} orders among {customers * ORDERS_EACH:,}, on {url.partition(':')[0]}")
    print(f"a customer's first call: median {statistics.median(first_calls):.2f} ms")
    slowest = statistics.quantiles(later_calls, n=20)[-1]
    print(f"later calls: median {statistics.median(later_calls):.2f} ms, p95 {slowest:.2f} ms")


if __name__ == "__main__":
    main()
