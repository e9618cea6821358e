import asyncio
import tomllib
from decimal import Decimal

import pytest

from portvakt_policies.errors import SetupError, UnavailableError
from portvakt_tools import customers
from portvakt_tools.customers import sample
from portvakt_tools.customers.drafting import draft_mapping
from portvakt_tools.customers.location import locate
from tests.customers.desk import EXAMPLES, sample_copy, sql, sqlite_file, supplies
from tests.support.needs import free_port

PROFILES = {"table": "customers", "id": "id", "email": "email"}
ORDERS = {"table": "orders", "id": "id", "customer": "customer_id", "total": "total"}


async def test_the_sample_shop_is_made_on_first_use_by_whoever_comes_first(open_desk, tmp_path):
    desks = [open_desk() for _ in range(6)]
    assert (len(desks[0].tools), (tmp_path / "storage").exists()) == (10, False)
    await asyncio.gather(*(desk.do("process_refund", order_id=1001, amount=1) for desk in desks))
    assert [path.name for path in (tmp_path / "storage").iterdir()] == [sample.FILE_NAME]
    assert await desks[0].refunded(1001) == "6.00"
    for customer in "12":
        orders = (await desks[0].data("get_order_history", customer))["orders"]
        assert any(Decimal(one["total"]) > 200 and one["refunded"] == "0.00" for one in orders)


async def test_a_database_and_its_mapping_need_each_other(open_desk, tmp_path):
    with pytest.raises(SetupError, match="policy init --database"):
        open_desk(sqlite_file(tmp_path, "CREATE TABLE people (id)"))
    with pytest.raises(SetupError, match="PORTVAKT_CUSTOMERS_URL is not set"):
        open_desk(extends=EXAMPLES / "chinook.toml")
    with pytest.raises(SetupError, match="SHOP_URL is not set"):
        open_desk(customers={"url_variable": "SHOP_URL"})


async def test_a_missing_file_is_not_created(open_desk, tmp_path):
    desk = open_desk(f"sqlite:///{tmp_path}/typo.db", customers={"profiles": PROFILES})
    with pytest.raises(SetupError, match=r"typo\.db cannot be opened"):
        await desk.do("get_customer_profile")
    assert not (tmp_path / "typo.db").exists()


@pytest.mark.parametrize(
    "url", ["u:hunter2@{}/db", "u@{}/db?password=hunter2", "u:hunter2%zz@{}/db"]
)
async def test_no_error_or_address_shows_the_password(open_desk, url):
    url = "postgresql://" + url.format(f"127.0.0.1:{free_port()}")
    desk = open_desk(url, customers={"profiles": PROFILES})
    with pytest.raises((UnavailableError, SetupError)) as caught:
        await desk.do("get_customer_profile")
    named = customers.addresses(desk.supplies.policy, desk.supplies.environment)
    assert "hunter2" not in f"{caught.value} {caught.value.quoted} {named}"


def test_one_database_has_one_address(tmp_path):
    urls = ["postgres://a:b@localhost/shop", "postgresql://c@127.0.0.1:5432/shop?sslmode=require"]
    assert {locate(url).address for url in urls} == {"postgresql://localhost:5432/shop"}
    secret = locate("postgresql://a:b@h:1/shop?password=c&sslmode=require")
    assert secret.without_password == "postgresql://a@h:1/shop?sslmode=require"
    file = sample_copy(tmp_path)
    assert locate(file).address == locate(file.replace("////", "///")).address
    for url in ("mysql://h/db", "shop.db", "postgresql://u:p@ss@h/db", "postgresql://u:p/ss@h/db"):
        with pytest.raises(SetupError, match="not understood"):
            locate(url)


async def test_reads_can_use_a_role_of_their_own(open_desk, postgres_urls):
    owner, role = postgres_urls
    tables = {
        "extends": EXAMPLES / "shop-postgres.toml",
        "customers": {"read_url_variable": "READ"},
    }
    desk = open_desk(role.replace("portvakt_shop@", "nobody@"), {"READ": role}, **tables)
    assert await desk.refunded(1003) == "0.00"
    with pytest.raises(SetupError, match="Set READ"):
        open_desk(owner, {"READ": f"{role}_other"}, **tables)


async def test_a_misspelt_column_is_an_error_with_a_suggestion(open_desk, desk):
    wrong = open_desk(desk.owner, customers={"profiles": PROFILES | {"email": "emial"}})
    with pytest.raises(SetupError, match="emial"):
        await wrong.do("get_customer_profile")
    [fault] = customers.check(wrong.supplies)
    assert "Did you mean 'email'?" in fault


async def test_the_check_finds_a_missing_index(desk):
    assert customers.check(desk.supplies) == []
    name = "orders_by_customer" if "sqlite:" in desk.owner else "orders_customer_id_placed_at_idx"
    desk.sql(f"DROP INDEX {name}")
    [fault] = customers.check(desk.supplies)
    assert "index on customer_id" in fault


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ({"url": "postgresql://u:secret@h/db"}, "holds a password"),
        ({"orders": ORDERS, "currency": "USD"}, "customers.profiles"),
        ({"profiles": PROFILES, "orders": ORDERS}, "currency"),
        ({"profiles": PROFILES | {"table": 'a"; DROP'}}, "cannot name"),
        ({"profiles": PROFILES | {"editable": ["phone"]}}, "not a one-column field"),
        ({"profiles": PROFILES | {"fields": {"m": "EMAIL"}, "editable": ["m"]}}, "e-mail column"),
        ({"profiles": PROFILES | {"fields": {"n": "id"}, "editable": ["n"]}}, "customer's id"),
        (
            {
                "profiles": PROFILES | {"fields": {"on": "on"}, "editable": ["on"]},
                "revocations": {"column": "on", "value": False},
            },
            "revocation",
        ),
        ({"profiles": PROFILES, "tombstones": {"table": "gone"}}, "`customer`"),
        ({"refund_to": "stripe"}, "orders.payment"),
        ({"stripe": {"url": "http://stripe.example"}}, "https"),
    ],
)
def test_an_unsafe_or_incomplete_mapping_is_refused(tmp_path, mapping, cause):
    with pytest.raises(SetupError, match=cause) as caught:
        supplies(tmp_path, customers=mapping)
    assert "secret" not in str(caught.value)


def test_mail_leaves_the_machine_only_encrypted(tmp_path):
    smtp = {"host": "smtp.example.com", "security": "none"}
    with pytest.raises(SetupError, match="loopback only"):
        supplies(tmp_path, mail={"sender": "a@example.com", "smtp": smtp})


async def test_the_draft_for_chinook_answers_like_the_example(open_desk, chinook):
    url, example = chinook
    drafted = open_desk(url, **tomllib.loads(draft_mapping(url)))
    by_hand = open_desk(url, extends=example)
    for tool in ("get_customer_profile", "get_order_history"):
        assert await drafted.data(tool, "4") == await by_hand.data(tool, "4")
    assert "update_customer_profile" not in drafted.tools


async def test_a_draft_finds_refunds_and_leaves_secrets_out(open_desk, postgres_urls):
    url = postgres_urls[0].replace("postgres@", "postgres:hunter2@")
    draft = draft_mapping(url)
    assert "hunter2" not in draft
    assert "password" not in draft
    sql(url, "INSERT INTO refunds (order_id, amount, made_by) VALUES (1003, 9, 'staff')")
    sql(url, "UPDATE customers SET deleted_at = now() WHERE id = 2")
    desk = open_desk(url, **tomllib.loads(draft))
    assert await desk.refunded(1003) == "9.00"
    assert (await desk.data("find_customers", query="Sven"))["customers"] == []


async def test_a_draft_reads_prefixed_tables_and_cents(open_desk, tmp_path):
    url = sqlite_file(
        tmp_path,
        """
        CREATE TABLE app_users (uid TEXT PRIMARY KEY, full_name, email_address, api_token);
        CREATE TABLE app_orders (no INTEGER PRIMARY KEY, buyer REFERENCES app_users, total_cents);
        INSERT INTO app_users VALUES ('u1', 'Ola', 'ola@example.com', 'x');
        INSERT INTO app_orders VALUES (7, 'u1', 1250);
        """,
    )
    desk = open_desk(**tomllib.loads(draft_mapping(url)))
    assert list(await desk.data("get_customer_profile", "u1")) == ["id", "name", "email"]
    assert (await desk.data("get_order_history", "u1"))["orders"][0]["total"] == "12.50"
    with pytest.raises(SetupError, match="by hand"):
        draft_mapping(sqlite_file(tmp_path, "CREATE TABLE birds (id)"))
