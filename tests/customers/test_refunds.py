import asyncio
from decimal import Decimal

import pytest

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from tests.customers.desk import Desk, sqlite_file

REFUND = "process_refund"


async def test_spellings_of_one_refund_are_one_call(open_desk):
    tool = open_desk().tools[REFUND]
    for order_id, amount in [(7, 50), ("7", "50"), (7.0, "50.00"), (7, 50.0), (7, "050.0000")]:
        canonical = tool.parse({"order_id": order_id, "amount": amount})[1]
        assert canonical == {"order_id": "7", "amount": "50.00"}


async def test_a_doubtful_amount_is_refused(open_desk):
    desk = open_desk()
    texts = ("0", "-1", "NaN", "1e2", "1,000", "1_0", "٥", "$5", "", "0.001", "9" * 5000)
    for amount in (*texts, -5, True, None, [1], float("inf"), 0.1 + 0.2, 1e300):
        with pytest.raises(InvalidError, match="amount"):
            await desk.plan(REFUND, order_id=1003, amount=amount)


async def test_anothers_order_looks_like_none(desk):
    messages = set()
    for order_id in (2003, 999999, "x", "01003", "1003 OR 1=1", 10**30):
        with pytest.raises(InvalidError) as caught:
            await desk.plan(REFUND, order_id=order_id, amount=1)
        messages.add((str(caught.value), caught.value.quoted))
    assert len(messages) == 1


async def test_refunds_add_up_exactly_and_stop_at_what_was_paid(desk):
    for amount in (0.1, 0.2, "348.69"):
        await desk.do(REFUND, order_id=1003, amount=amount)
    with pytest.raises(DeniedError, match=r"0\.01 USD is left"):
        await desk.plan(REFUND, order_id=1003, amount="0.02")
    assert (await desk.data(REFUND, order_id=1003, amount=0.01))["remaining"] == "0.00"
    assert await desk.refunded(1003) == "349.00"


async def test_refunds_made_elsewhere_count_but_leave_an_approval_standing(desk):
    before = (await desk.plan(REFUND, order_id=1003, amount=5)).plan
    desk.refund_elsewhere(1003, "30.00", "'2020-01-01 10:00:00'")
    desk.refund_elsewhere(1003, "7.00")
    desk.refund_elsewhere(1002, "11.00")
    desk.refund_elsewhere(2003, "13.00")
    after = (await desk.plan(REFUND, order_id=1003, amount=5)).plan
    money = after.facts.money
    assert (money.ceiling, money.paid_on_order, money.paid_today) == (349, 37, 18)
    assert (after.precondition, after.delay) == (before.precondition, 300)
    desk.sql("UPDATE orders SET total = '300.00' WHERE id = 1003")
    changed = (await desk.plan(REFUND, order_id=1003, amount=5)).plan
    assert changed.precondition != before.precondition


async def test_racing_refunds_never_exceed_the_order(desk):
    other = Desk(desk.supplies)
    calls = [await one.plan(REFUND, order_id=1003, amount=100) for one in [desk, other] * 5]
    outcomes = await asyncio.gather(*(call.apply() for call in calls), return_exceptions=True)
    await other.tools[REFUND].close()
    assert sum(isinstance(outcome, DeniedError) for outcome in outcomes) == 7
    assert await desk.refunded(1003) == "300.00"


async def test_a_refund_waits_for_one_that_other_software_has_not_committed(postgres_desk):
    import psycopg

    desk = postgres_desk
    call = await desk.plan(REFUND, order_id=1003, amount=100)
    with psycopg.connect(desk.owner) as other:
        other.execute(desk.refund_statement(1003, "300.00"))
        applying = asyncio.ensure_future(call.apply())
        while not applying.done() and not desk.sql("SELECT 1 FROM pg_locks WHERE NOT granted"):
            await asyncio.sleep(0.01)
    with pytest.raises(DeniedError, match=r"49\.00 USD is left"):
        await applying


async def test_a_call_pays_once_and_can_be_reconciled(desk):
    call = await desk.plan(REFUND, order_id=1003, amount=20)
    assert await call.reconcile() is False
    await call.apply()
    await call.apply()
    assert await call.reconcile() is True
    assert await desk.refunded(1003) == "20.00"


async def test_an_unpaid_order_is_not_refunded(desk):
    call = await desk.plan(REFUND, order_id=1003, amount=1)
    desk.sql("UPDATE orders SET status = 'cancelled'")
    with pytest.raises(DeniedError, match="not marked as paid"):
        await call.apply()


async def test_a_column_that_would_round_the_amount_stops_the_refund(postgres_desk):
    postgres_desk.sql("ALTER TABLE refunds ALTER amount TYPE numeric(9, 0)")
    with pytest.raises(FailedError, match="exact amount"):
        await postgres_desk.do(REFUND, order_id=1003, amount="10.60")
    assert postgres_desk.sql("SELECT * FROM refunds") == []


async def test_a_ledger_in_cents_with_untyped_columns_and_negative_refunds(open_desk, tmp_path):
    url = sqlite_file(
        tmp_path,
        """
        CREATE TABLE "the users" (id); INSERT INTO "the users" VALUES (1);
        CREATE TABLE "order" (id, who, cents, code, back);
        INSERT INTO "order" VALUES ('A-1', 1, 1999, 'usd', 500), ('A-2', 1, 800, 'JPY', 300);
        CREATE TABLE ledger (sale, cents); INSERT INTO ledger VALUES ('A-1', -500);
        """,
    )
    columns = {"id": "id", "customer": "who", "total": "cents", "currency": "code"}
    mapping = {
        "minor_units": True,
        "profiles": {"table": "the users", "id": "id"},
        "orders": {"table": "order", "refunded": "back", **columns},
        "refunds": {"table": "ledger", "order": "sale", "amount": "cents"},
    }
    desk = open_desk(url, customers=mapping)
    call = await desk.do(REFUND, order_id="A-1", amount="14.99")
    assert call.plan.facts.money.paid_today == Decimal("5.00")
    assert await call.reconcile() is None
    with pytest.raises(InvalidError, match="JPY has 0 decimals"):
        await desk.plan(REFUND, order_id="A-2", amount="0.50")
    await desk.do(REFUND, order_id="A-2", amount=100)
    assert [await desk.refunded(order) for order in ("A-1", "A-2")] == ["19.99", "400"]
    assert desk.sql('SELECT back FROM "order"') == [(1999,), (400,)]
