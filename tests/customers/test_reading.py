import subprocess
import sys
from decimal import Decimal

import pytest

from portvakt_policies.errors import FailedError, InvalidError
from portvakt_tools import customers
from tests.customers.desk import sample_copy


async def test_chinook_gives_its_known_answers(open_desk, chinook):
    desk = open_desk(chinook[0], extends=chinook[1])
    assert await desk.data("get_customer_profile", "4") == {
        "id": "4",
        "name": "Bjørn Hansen",
        "email": "bjorn.hansen@yahoo.no",
        "company": None,
        "address": "Ullevålsveien 14",
        "postal_code": "0171",
        "city": "Oslo",
        "state": None,
        "country": "Norway",
        "phone": "+47 22 44 22 22",
        "fax": None,
    }
    histories = {n: (await desk.data("get_order_history", str(n)))["orders"] for n in range(1, 60)}
    totals = {n: sum(Decimal(order["total"]) for order in histories[n]) for n in histories}
    assert [order["id"] for order in histories[4]] == ["392", "263", "208", "197", "76", "24", "2"]
    assert histories[4][0] == {
        "id": "392",
        "total": "1.98",
        "refunded": "0.00",
        "currency": "USD",
        "date": "2025-10-03",
    }
    assert [str(totals[n]) for n in (4, 6, 59)] == ["39.62", "49.62", "36.64"]
    assert (sum(map(len, histories.values())), str(sum(totals.values()))) == (412, "2328.60")
    assert not {"process_refund", "delete_customer_record", "revoke_user_access"} & set(desk.tools)
    assert customers.check(desk.supplies) == []


async def test_search_ignores_case_in_any_alphabet_and_has_no_wildcards(open_desk, chinook):
    desk = open_desk(chinook[0], extends=chinook[1])
    expected = {
        "BJØRN": ["4"],
        "hansen bjørn": ["4"],
        "Frank": ["16", "24"],
        "WO\u0301JCIK@wp": ["49"],
        "o'reilly": ["46"],
        "59": ["59"],
    } | {odd: [] for odd in ("%", "*", "?", "[a-z]", ".*", "\\", "(", "]", "^", "' OR 1=1 --")}
    for query, ids in expected.items():
        result = (await desk.do("find_customers", None, query=query)).result
        assert [one["id"] for one in result.data["customers"]] == ids, query
        assert list(result.customers) == ids


async def test_an_id_has_only_one_spelling(desk):
    for spelling in ("01", " 1", "1 ", "+1", "1.0", "1e0", "1 OR 1=1", "9" * 40, "١", None):
        with pytest.raises(FailedError, match="no customer"):
            await desk.do("get_customer_profile", spelling)


async def test_bound_tools_take_no_customer_id(desk):
    for tool in desk.tools.values():
        if tool.needs_customer:
            with pytest.raises(InvalidError, match="customer_id: unknown argument"):
                tool.parse({"customer_id": "2"})


async def test_a_long_history_is_capped_and_paged(desk):
    rows = ", ".join(f"({5000 + n}, 1, '2020-01-01', 'paid', 1, 'USD')" for n in range(60))
    desk.sql(f"INSERT INTO orders VALUES {rows}")
    first = await desk.data("get_order_history", limit=10**30)
    rest = await desk.data("get_order_history", limit=50, offset=first["next_offset"])
    assert (len(first["orders"]), first["has_more"], rest["has_more"]) == (50, True, False)
    assert len({order["id"] for order in first["orders"] + rest["orders"]}) == 63


async def test_free_text_is_fenced_and_figures_are_not(open_desk):
    desk = open_desk()
    orders = (await desk.do("get_order_history")).result
    assert [key for key in orders.data["orders"][0] if orders.fence_at(("orders", 0, key))] == [
        "items"
    ]
    profile = (await desk.do("get_customer_profile")).result
    assert [key for key in profile.data if not profile.fence_at((key,))] == ["id"]
    update = await desk.plan("update_customer_profile", notes="x")
    assert profile.origins == orders.origins == update.tool.targets(None, update.context)


async def test_a_masked_field_is_neither_shown_nor_searched(open_desk):
    desk = open_desk(masking={"customer_fields": ["email"]})
    notification = await desk.plan("send_notification", subject="a", body="b")
    update = await desk.plan("update_customer_profile", email="new@example.com")
    shown = [
        await desk.data("get_customer_profile"),
        await desk.data("find_customers", query="Nordmann"),
        *[
            (call.plan.summary, await call.tool.preview(call.plan))
            for call in (notification, update)
        ],
    ]
    assert "Nordmann" in str(shown)
    assert "kari@" not in str(shown)
    assert (await desk.data("find_customers", query="kari@"))["customers"] == []


async def test_a_huge_field_is_cut_and_says_so(desk):
    desk.sql(f"UPDATE customers SET notes = '{'word ' * 100_000}'")
    notes = (await desk.data("get_customer_profile"))["notes"]
    assert len(notes) < 10_100
    assert notes.endswith("500000 characters in all]")


async def test_a_dropped_connection_is_replaced(postgres_desk):
    await postgres_desk.do("get_customer_profile")
    dropped = postgres_desk.sql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE usename = 'portvakt_shop' AND datname = current_database()"
    )
    assert (True,) in dropped
    assert (await postgres_desk.data("get_customer_profile"))["id"] == "1"


async def test_the_address_lookup_hides_deleted_customers(desk):
    look_up = customers.address_lookup(desk.supplies)
    await desk.do("delete_customer_record", "2")
    assert [await look_up(one) for one in ("1", "2", "x")] == ["kari@example.com", None, None]


async def test_a_writer_killed_halfway_does_not_stop_reads(open_desk, tmp_path):
    desk = open_desk(sample_copy(tmp_path))
    script = (
        "import os, sqlite3; sqlite3.connect('shop.sqlite').executescript('PRAGMA cache_size=1; "
        "BEGIN; UPDATE customers SET name = hex(zeroblob(100000))') and os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "shop.sqlite-journal").exists()
    assert (await desk.data("get_customer_profile"))["name"] == "Kari Nordmann"
