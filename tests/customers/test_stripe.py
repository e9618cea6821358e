import pytest

from portvakt_policies.errors import (
    DeniedError,
    FailedError,
    InvalidError,
    SetupError,
    UnknownOutcomeError,
)
from portvakt_tools import customers
from tests.customers.desk import sqlite_file
from tests.support.stripe import FakeStripe

REFUND = "process_refund"
SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY); INSERT INTO customers VALUES (1), (2);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer, total, currency, payment);
CREATE INDEX by_customer ON orders (customer);
INSERT INTO orders VALUES (1, 1, 200, 'USD', 'pi_1'), (2, 1, 50, 'USD', 'ch_2'),
    (3, 2, 70, 'USD', 'ch_3');
"""


@pytest.fixture
def stripe():
    with FakeStripe() as fake:
        for payment, cents in {"pi_1": 20000, "ch_2": 5000, "ch_3": 7000}.items():
            fake.pay(payment, cents)
        yield fake


@pytest.fixture
def desk(open_desk, stripe, tmp_path):
    columns = {name: name for name in ("id", "customer", "total", "currency", "payment")}
    mapping = {
        "refund_to": "stripe",
        "stripe": {"url": stripe.url},
        "profiles": {"table": "customers", "id": "id"},
        "orders": {"table": "orders", **columns},
    }
    environment = stripe.environment | {"PORTVAKT_SMTP_PASSWORD": "not for Stripe"}
    return open_desk(sqlite_file(tmp_path, SHOP), environment, customers=mapping)


@pytest.mark.parametrize(("order", "named"), [(1, "payment_intent"), (2, "charge")])
async def test_a_refund_is_made_once_under_its_call_id(desk, stripe, order, named):
    call = await desk.do(REFUND, order_id=order, amount=19.99)
    await call.apply()
    _, _, values, headers = stripe.requests[-1]
    assert (values["amount"], named in values) == ("1999", True)
    assert headers["Idempotency-Key"] == call.context.call
    assert (len(stripe.refunds), await desk.refunded(order)) == (1, "19.99")
    assert "not for Stripe" not in str(stripe.requests)
    assert customers.check(desk.supplies) == []


async def test_refunds_made_at_stripe_count_over_several_pages(desk, stripe):
    for _ in range(120):
        stripe.refund("pi_1", 10)
    stripe.refund("pi_1", 3000, age=90_000)
    stripe.refund("pi_1", 9000, status="failed")
    stripe.refund("ch_2", 500, status="pending")
    stripe.refund("ch_3", 700)
    stripe.pay("pi_1", 15000)
    money = (await desk.plan(REFUND, order_id=1, amount=1)).plan.facts.money
    assert (money.ceiling, money.paid_on_order, money.paid_today) == (150, 42, 17)
    with pytest.raises(DeniedError, match=r"108\.00 USD is left"):
        await desk.plan(REFUND, order_id=1, amount="108.01")


@pytest.mark.parametrize(
    ("mishap", "made"), [("lose-reply", True), ("500-after", True), ("500-before", False)]
)
async def test_no_clear_answer_is_unknown_until_it_is_reconciled(desk, stripe, mishap, made):
    call = await desk.plan(REFUND, order_id=1, amount=10)
    stripe.mishap = mishap
    with pytest.raises(UnknownOutcomeError):
        await call.apply()
    assert await call.reconcile() is (made or None)
    call.plan.receipt["planned"] -= 7200
    assert await call.reconcile() is made
    assert sum(request[0] == "POST" for request in stripe.requests) == 1


async def test_a_clear_refusal_is_a_failure(desk, stripe):
    for mishap in ("429", lambda: stripe.refund("pi_1", 19500)):
        stripe.mishap = mishap
        with pytest.raises(FailedError, match="Stripe refused"):
            await desk.do(REFUND, order_id=1, amount=10)
    assert await desk.refunded(1) == "195.00"


async def test_an_accepted_refund_is_not_called_paid(desk, stripe):
    stripe.status = "pending"
    assert "not paid out" in (await desk.data(REFUND, order_id=1, amount=1))["status"]
    stripe.status = "failed"
    with pytest.raises(FailedError, match="Nothing was paid"):
        await desk.do(REFUND, order_id=1, amount=1)


@pytest.mark.parametrize(
    ("currency", "amount", "units"), [("JPY", 150, 150), ("ISK", 150, 15000), ("KWD", 1.25, 1250)]
)
async def test_amounts_are_sent_in_stripes_units(desk, stripe, currency, amount, units):
    desk.sql(f"UPDATE orders SET currency = '{currency}'")
    stripe.pay("pi_1", 20000, currency.lower())
    await desk.do(REFUND, order_id=1, amount=amount)
    assert stripe.refunds[0]["amount"] == units


@pytest.mark.parametrize(
    ("change", "amount", "cause"),
    [
        ("currency = 'KWD'", "1.251", "fewer decimals"),
        ("currency = 'UGX'", 1, "in doubt"),
        ("currency = 'EUR'", 1, "another currency"),
        ("payment = NULL", 1, "no Stripe payment"),
    ],
)
async def test_what_stripe_might_misread_is_not_sent(desk, change, amount, cause):
    desk.sql(f"UPDATE orders SET {change}")
    with pytest.raises((FailedError, InvalidError), match=cause):
        await desk.plan(REFUND, order_id=1, amount=amount)


@pytest.mark.parametrize("key", ["", "sk_test_wrong"])
async def test_a_bad_key_is_named_by_its_variable(desk, key):
    desk.supplies.environment["STRIPE_API_KEY"] = key
    with pytest.raises(SetupError, match="STRIPE_API_KEY"):
        await desk.plan(REFUND, order_id=1, amount=1)
    assert "STRIPE_API_KEY" in customers.check(desk.supplies)[0]


async def test_a_login_in_netrc_does_not_go_to_stripe(desk, stripe, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other", encoding="utf-8")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    await desk.do(REFUND, order_id=1, amount=1)
    assert {request[3]["Authorization"].split()[0] for request in stripe.requests} == {"Bearer"}
