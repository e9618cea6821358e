"""Calls made again."""

import pytest

from tests.actions.desk import DAY, MINUTE, NOTE, issue, listed, refunds, run

REFUND = {"order_id": "1003", "amount": "120"}


def test_a_repeat_joins_a_held_call_whatever_its_reason_or_spelling(office):
    desk = office.shop()
    held = desk.held("process_refund", **REFUND)
    again = desk.call("process_refund", amount=120.0, order_id=1003, reason="Other words.")
    assert (again.approval, f"repeats call {held}" in again.text) == (held, True)
    assert len(listed("approvals")) == 1


def test_repeats_that_arrive_together_are_one_question(office):
    desk = office.shop()
    calls = [desk.begin("process_refund", **REFUND) for _ in range(8)]
    assert len({call.result(30).approval for call in calls}) == 1


def test_a_retry_long_after_the_wait_gets_the_one_outcome(office, clock):
    desk = office.shop()
    held = desk.held("process_refund", **REFUND)
    clock.jump(90)
    run("approve", held, "--yes")
    for _ in range(3):
        again = desk.expect("done", "process_refund", **REFUND)
        assert held in again.text and held in again.data["portvakt_note"]
    assert refunds(1003) == [120]


@pytest.mark.parametrize(
    ("later", "joins"), [(9 * MINUTE, True), (11 * MINUTE, False), (-DAY, False)]
)
def test_a_finished_call_is_joined_for_ten_minutes(office, clock, later, joins):
    desk = office.shop()
    held = desk.held("process_refund", **REFUND)
    desk.approved(held)
    clock.jump(later)
    assert (desk.call("process_refund", **REFUND).approval == held) is joins
    assert refunds(1003) == [120]


@pytest.mark.parametrize("clock_moves", [0, -MINUTE])
def test_the_sessions_next_change_ends_the_joining_and_a_read_does_not(office, clock, clock_moves):
    desk, path = office.desktop(), office.file("a.txt")
    held = desk.held("delete_file", path=path)
    desk.approved(held)
    clock.jump(clock_moves)
    desk.done("list_directory", path=office.folder)
    assert desk.expect("done", "delete_file", path=path).approval == held
    desk.done("write_file", path=path, content="Made again.")
    assert desk.held("delete_file", path=path) != held
    assert path.exists()


@pytest.mark.parametrize("hold", [0, 300])
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("send_notification", NOTE), ("process_refund", {"order_id": "1003", "amount": "5"})],
)
def test_repeating_a_message_or_payment_asks_and_names_the_first(office, tool, arguments, hold):
    policy = office.policy("support", mail={"delay": hold}, customers={"refund_hold": hold})
    desk = office.shop(policy=policy)
    first = desk.expect("staged" if hold else "done", tool, **arguments).call
    again = desk.expect("pending", tool, **arguments)
    assert first in again.text
    run("approve", again.approval, "--yes", "--always", code=1)


def test_after_ten_minutes_in_another_session_or_once_cancelled_it_is_a_new_call(office, clock):
    desk = office.shop()
    desk.staged("send_notification", **NOTE)
    desk.with_token(issue("billing", "--customer", 1)).staged("send_notification", **NOTE)
    clock.jump(11 * MINUTE)
    run("undo", desk.staged("send_notification", **NOTE), "--yes")
    desk.staged("send_notification", **NOTE)


def test_a_mail_approved_late_is_not_sent_again_without_a_question(office, clock):
    desk = office.shop()
    mail = {"to": "stranger@example.com", **NOTE}
    held = desk.held("send_email", **mail)
    clock.jump(30 * MINUTE)
    desk.approved(held)
    desk.done("update_customer_profile", phone="+1 202 555 0199")
    assert f"repeats call {held}" in desk.expect("pending", "send_email", **mail).text


def test_an_ordinary_write_can_be_repeated_freely(office):
    desk, path = office.desktop(), office.folder / "a.txt"
    for content in ("one", "two", "one", "one"):
        desk.done("write_file", path=path, content=content)
        assert path.read_text() == content
