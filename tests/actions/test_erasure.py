"""Erasure reaches every table that a customer's data can get into."""

import os
import threading
from datetime import UTC, datetime, timedelta

import anyio

from portvakt.sessions import session as sessions
from portvakt.state import State
from portvakt_tools.customers import sample
from portvakt_tools.customers.updating import UpdateProfile
from tests.actions.desk import DAY, MINUTE, home, issue, listed, refunds, run, shown, stored
from tests.support.server import eventually

SVEN = ("Svensson", "sven@example.com", "555 0102", "555 0177", "neighbour", "zebra")
NOTE = {"subject": "About the zebra", "body": "The zebra is on its way.", "reason": "A zebra."}


def traces(words):
    """Those words that any of our files holds. The sample shop stands for the operator's."""
    ours = (it for it in home().rglob("*") if it.is_file() and sample.FILE_NAME not in it.name)
    everything = b"".join(path.read_bytes() for path in ours if path.name != "locks")
    if "PORTVAKT_DATABASE_URL" in os.environ:
        for (table,) in stored("SELECT tablename FROM pg_tables WHERE schemaname = current_schema"):
            everything += repr(stored(f"SELECT * FROM {table}")).encode()
    return {word for word in words if word.encode() in everything}


def test_a_customer_leaves_every_table_while_totals_and_other_customers_stay(office, clock):
    policy = office.policy("full", webhook={"url": "http://127.0.0.1:9/hook"})
    admin = office.desktop(policy, {"PORTVAKT_WEBHOOK_SECRET": "a" * 44}).session("admin")
    sven = admin.with_token(issue("admin", "--customer", 2, "--to", "sven@example.com"))
    sven.done("get_customer_profile")
    sven.done("update_customer_profile", phone="+1 202 555 0177")
    notes = office.folder / "notes.txt"
    for content in ("Svensson", "Nothing."):
        sven.done("write_file", path=notes, content=content)
    paid = sven.staged("process_refund", order_id=2003, amount=70, reason="A zebra.")
    sven.staged("send_notification", **NOTE)
    clock.jump(6 * MINUTE)
    sven.catch_up()
    sven.staged("send_notification", **NOTE | {"subject": "Another zebra"})
    rejected = sven.held("process_refund", order_id=2003, amount=200, reason="A zebra.")
    run("reject", rejected, "--reason", "Svensson has had enough.")
    for _ in range(12):
        sven.call("get_order_history", limit="zebra\u202e" * 500)

    # Sessions that are bound to nobody.
    admin.with_token(issue("admin")).done("find_customers", query="Sven")
    mail = {"to": "sven@example.com", **NOTE}
    held = admin.held("send_email", **mail)
    admin.held("send_email", **mail)
    admin.approved(held, "--always")
    admin.held("send_bulk_email", **NOTE)
    kari = admin.session("billing", 1)
    kept = kari.held("process_refund", order_id=1003, amount=200, reason="A giraffe.")
    eventually(lambda: not stored("SELECT * FROM action_events"))
    assert stored("SELECT * FROM alerts") and len(stored("SELECT * FROM webhook_queue")) > 4
    assert traces(SVEN) == set(SVEN)

    run("audit", "erase", "--customer", 2, "--yes")
    assert traces([*SVEN, "giraffe"]) == {"giraffe"}
    run("audit", "verify")
    assert [row["id"] for row in listed("approvals")] == [kept]
    assert (shown(paid)["amount"], shown(paid)["customer"]) == ("70.00", None)
    sven.expect("denied", "get_customer_profile")
    clock.jump(6 * MINUTE)
    admin.catch_up()
    assert (traces(SVEN), refunds(2003)) == (set(), [70])


def test_a_call_that_ends_after_the_erasure_does_not_bring_the_data_back(office, monkeypatch):
    applied, erased = threading.Event(), threading.Event()
    apply = UpdateProfile.apply

    async def slowly(*arguments):
        result = await apply(*arguments)
        applied.set()
        await anyio.to_thread.run_sync(erased.wait, 30)
        return result

    monkeypatch.setattr(UpdateProfile, "apply", slowly)
    call = office.shop(customer=2).begin("update_customer_profile", phone="+1 202 555 0177")
    assert applied.wait(30)
    run("audit", "erase", "--customer", 2, "--yes")
    erased.set()
    assert (call.result(30).outcome, traces(SVEN)) == ("done", set())


def test_erasing_by_date_spares_what_still_waits_though_its_token_is_old(office, clock):
    clock.jump(-2 * DAY)
    desk = office.shop().with_token(issue("billing", "--customer", 2))
    desk.done("get_customer_profile")
    desk.done("update_customer_profile", phone="+1 202 555 0177")
    held = desk.held("process_refund", order_id=2003, amount=200)
    clock.jump(2 * DAY)
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)
    run("audit", "erase", "--before", tomorrow, "--yes")
    assert traces(SVEN) == set()
    run("approve", held, "--yes")
    assert eventually(lambda: refunds(2003)) == [200]


def test_erasure_does_not_revive_a_revoked_sign_in():
    caller = sessions.Caller("key", "jwt", "billing", "Svensson", "2")
    with State() as state:
        session = state.change(lambda it: sessions.sign_in(it, caller, issued=1))
        run("token", "revoke", session.id)
        run("audit", "erase", "--customer", 2, "--yes")
        run("audit", "erase", "--before", "2999-01-01", "--yes")
        assert state.change(lambda it: sessions.sign_in(it, caller, issued=1)).ending == "revoked"
    assert traces(SVEN) == set()
