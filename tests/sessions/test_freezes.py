"""Stopping agents at once."""

from tests.actions.desk import MINUTE, NOTE, refunds, run, shown, unsent_mail
from tests.support.server import start


def test_a_freeze_stops_the_next_call_of_a_running_server_until_it_is_lifted():
    with start() as server:
        assert server.call("calculate", expression="1+1").outcome == "done"
        run("freeze")
        refused = server.call("calculate", expression="1+1")
        assert (refused.outcome, "frozen" in refused.text) == ("denied", True)
        assert "calculate" in server.tools()
        run("unfreeze")
        assert server.call("calculate", expression="1+1").outcome == "done"


def test_a_frozen_agents_staged_and_approved_calls_wait_and_others_go_on(office, clock):
    billing = office.shop()
    billing.staged("process_refund", order_id=1003, amount=5)
    held = billing.held("process_refund", order_id=1003, amount=150)
    cancelled = billing.staged("process_refund", order_id=1003, amount=6)
    support = billing.session("support", 1)
    mail = support.staged("send_notification", **NOTE)
    run("freeze", "billing")
    assert "billing is frozen" in run("approve", held, "--yes").stdout
    clock.jump(6 * MINUTE)
    billing.catch_up()
    assert support.settled(mail).outcome == "done"
    assert (refunds(1003), len(unsent_mail()), shown(held)["state"]) == ([], 1, "staged")
    run("undo", cancelled, "--yes")
    run("unfreeze", "billing")
    billing.settled(held)
    assert refunds(1003) == [5, 150]


def test_a_freeze_of_all_outlasts_a_restart_and_one_agent_cannot_be_let_out(office, clock):
    desk = office.shop()
    desk.staged("send_notification", **NOTE)
    run("freeze")
    desk.stop()
    clock.jump(6 * MINUTE)
    desk = office.shop()
    assert "All are frozen" in run("unfreeze", "billing", code=1).output
    desk.catch_up()
    desk.expect("denied", "get_order_history")
    assert unsent_mail() == []


def test_a_name_that_no_session_has_is_pointed_out():
    assert "spelling" in run("freeze", "Biling").stdout
