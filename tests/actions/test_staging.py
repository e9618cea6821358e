"""The outbox, held refunds, and how refunds add up."""

import json

from portvakt.middleware import act
from tests.actions.desk import (
    DAY,
    HOUR,
    MINUTE,
    NOTE,
    in_the_shop,
    issue,
    listed,
    records,
    refunds,
    run,
    shown,
    stored,
    unsent_mail,
)
from tests.support.server import eventually


def refund(desk, amount, order=1003):
    return desk.call("process_refund", order_id=order, amount=amount)


def test_mail_and_refunds_wait_five_minutes_and_everyone_is_told(office, clock):
    desk = office.shop()
    replies = [desk.call("send_notification", **NOTE), refund(desk, 20)]
    for reply in replies:
        assert (reply.outcome, reply.is_error) == ("staged", False)
        assert "not done yet" in reply.text and "5 minutes" in reply.text
        assert f"{reply.call}  STAGED" in run("approvals").stdout
    clock.jump(4.5 * MINUTE)
    desk.catch_up()
    assert (unsent_mail(), refunds(1003)) == ([], [])
    clock.jump(MINUTE)
    assert [desk.settled(reply.call).outcome for reply in replies] == ["done", "done"]
    assert (len(unsent_mail()), refunds(1003), listed("approvals")) == (1, [20], [])


def test_undo_cancels_until_it_has_gone(office, clock):
    desk = office.shop()
    mail, early, late = desk.staged("send_notification", **NOTE), refund(desk, 1), refund(desk, 2)
    run("undo", mail, "--yes")
    run("undo", early.call, "--yes")
    clock.jump(6 * MINUTE)
    desk.catch_up()
    assert "cannot be taken back" in run("undo", late.call, "--yes", code=1).stdout
    assert "cancelled" in desk.expect("denied", "check_approval", id=mail).text
    assert (unsent_mail(), refunds(1003)) == ([], [2])


def test_another_agents_server_releases_what_is_due(office, clock):
    desk = office.shop()
    refund(desk, 20)
    desk.stop()
    assert "portvakt worker --once --policy support" in run("approvals").stdout
    clock.jump(6 * MINUTE)
    office.shop("support", 2)
    assert eventually(lambda: refunds(1003)) == [20]


def test_calls_on_one_target_run_in_the_order_made_whoever_asks_first(office, clock):
    desk = office.shop()
    amounts = [9, 3, 7, 1, 8, 2]
    calls = [refund(desk, amount).call for amount in amounts]
    desk.stop()
    servers = [office.shop(), office.shop()]
    clock.jump(6 * MINUTE)
    asking = [it.begin("check_approval", id=call) for call in calls[::-1] for it in servers]
    for reply in asking:
        reply.result(30)
    servers[0].settled(calls[-1])
    assert refunds(1003) == amounts


def test_a_staged_call_that_comes_to_nothing_is_shown_and_announced(office, clock):
    policy = office.policy("support", webhook={"url": "http://127.0.0.1:9/hook"})
    desk = office.shop(policy=policy, env={"PORTVAKT_WEBHOOK_SECRET": "a" * 44})
    staged = desk.staged("send_notification", **NOTE)
    in_the_shop("UPDATE customers SET email = 'other@example.com' WHERE id = 1")
    clock.jump(6 * MINUTE)
    desk.catch_up()
    assert unsent_mail() == []
    assert f"{staged}  LAPSED" in run("approvals").stdout
    ((body,),) = eventually(lambda: stored("SELECT body FROM webhook_queue"))
    assert json.loads(body)["type"] == "call.lapsed"


def test_mail_waits_in_order_for_a_server_that_is_down_and_then_gives_up(
    office, clock, monkeypatch
):
    monkeypatch.setattr(act, "_MOST_TRIES", 3)
    smtp = {"host": "127.0.0.1", "port": 9}
    desk = office.shop(
        policy=office.policy("support", mail={"sender": "a@example.com", "smtp": smtp})
    )
    first, second = (desk.staged("send_notification", subject=it, body="Hello.") for it in "ab")
    money = refund(desk, 5).call
    clock.jump(6 * MINUTE)
    desk.catch_up()
    assert [shown(it)["state"] for it in (second, money)] == ["staged", "done"]
    assert [event for event, _, _ in records(second)] == ["call"]
    for _ in range(3):
        assert shown(first)["state"] in ("staged", "running")
        clock.jump(HOUR)
        desk.catch_up()
    assert shown(first)["state"] == "failed"
    assert f"{first}  FAILED" in run("approvals").stdout


def test_exactly_the_limit_needs_nobody_and_a_cent_more_does(office):
    assert refund(office.shop(), "100.00").outcome == "staged"
    reply = refund(office.shop(customer=2), "100.01", 2003)
    assert (reply.outcome, "USD" in reply.text) == ("pending", True)


def test_splitting_over_sessions_and_days_does_not_avoid_the_question_on_one_order(office, clock):
    desk = office.shop()
    assert refund(desk, 60).outcome == "staged"
    assert refund(desk.with_token(issue("admin", "--customer", 1)), 41).outcome == "pending"
    clock.jump(2 * DAY)
    desk.catch_up()
    clock.jump(2 * DAY)
    assert [refund(desk, amount).outcome for amount in (42, 40)] == ["pending", "staged"]


def test_splitting_over_orders_asks_for_a_day(office, clock):
    desk = office.shop()
    refund(desk, 70, 1002)
    clock.jump(6 * MINUTE)
    desk.catch_up()
    assert refund(office.shop(policy="full"), 31).outcome == "pending"
    assert refund(desk.session("billing", 2), 31, 2003).outcome == "staged"
    in_the_shop("UPDATE refunds SET refunded_at = '2020-01-01 00:00:00'")
    clock.jump(23 * HOUR)
    assert refund(desk, 32).outcome == "pending"
    clock.jump(2 * HOUR)
    assert refund(desk, 33).outcome == "staged"


def test_what_is_cancelled_rejected_or_only_held_takes_no_share(office):
    desk = office.shop()
    run("undo", refund(desk, 90).call, "--yes")
    run("reject", refund(desk, 200).call, "--reason", "No.")
    refund(desk, 300)
    assert refund(desk, 100).outcome == "staged"


def test_refunds_made_elsewhere_count(office):
    desk = office.shop(customer=3)
    assert [refund(desk, it, 3001).outcome for it in (101, 81, 80)] == [
        "denied",
        "pending",
        "staged",
    ]


def test_of_two_approved_refunds_that_do_not_both_fit_the_first_is_paid(office):
    desk = office.shop()
    first, second = refund(desk, 200).call, refund(desk, 210).call
    desk.stop()
    run("approve", second, "--yes")
    run("approve", first, "--yes")
    office.shop().catch_up()
    assert (refunds(1003), shown(second)["state"]) == ([200], "lapsed")


def test_an_approval_cannot_take_what_a_staged_refund_was_promised(office):
    desk = office.shop()
    large = refund(desk, 300).call
    assert refund(desk, 60).outcome == "staged"
    assert "289.00 USD" in desk.approved(large).text
    assert refunds(1003) == []
