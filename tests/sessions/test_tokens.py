"""Tokens: what they bind, and how they end."""

from portvakt.sessions import tokens
from portvakt.state import State
from tests.actions.desk import DAY, HOUR, MINUTE, NOTE, home, issue, listed, refunds, run, shown
from tests.support.server import cli, eventually, start

REFUND = {"order_id": "1003", "amount": "150", "reason": "It arrived torn."}


def serve(token):
    return start("--policy", "support", env={"PORTVAKT_TOKEN": token})


def test_issue_prints_only_a_random_token_which_is_stored_nowhere():
    token = cli("token", "issue", "--agent", "billing", "--customer", 1).stdout.removesuffix("\n")
    assert len(token) > 40 and token.isprintable() and " " not in token
    assert token != issue("billing", "--customer", 1)
    assert token not in run("token", "list", "--json").stdout
    files = [path for path in home().rglob("*") if path.is_file()]
    assert files and not any(token[4:].encode() in path.read_bytes() for path in files)


def test_a_token_binds_its_customer_and_only_narrows_permissions(office):
    options = ["--customer", 2, "--permission", "orders.*", "--permission", "customers.delete"]
    desk = office.shop("admin").with_token(issue("support", *options))
    orders = desk.expect("done", "get_order_history").data["orders"]
    assert {order["id"] for order in orders} == {"2001", "2002", "2003"}
    desk.expect("denied", "get_customer_profile")
    desk.expect("denied", "process_refund", order_id=2003, amount=1)
    desk.expect("denied", "delete_customer_record")
    run("token", "issue", "--agent", "support", "--policy", "support", *options, code=1)


def test_an_unknown_or_empty_token_or_agent_gets_nothing(office):
    desk = office.shop()
    for token in ("", "pvk_made-up", issue("nobody", "--customer", 1)):
        desk.with_token(token).expect("denied", "get_order_history")


def test_a_token_lasts_thirty_minutes_and_the_os_user_does_not_expire(office, clock):
    local = office.shop()
    desk = local.with_token(issue("support", "--customer", 1))
    local.done("get_order_history")
    clock.jump(29 * MINUTE)
    desk.done("get_order_history")
    clock.jump(MINUTE)
    assert "expired" in desk.expect("denied", "get_order_history").text
    assert listed("token", "list") == []
    assert [row["state"] for row in listed("token", "list", "--all")] == ["expired"]
    clock.jump(90 * DAY)
    local.done("get_order_history")


def test_setting_the_clock_back_revives_no_token_that_was_found_expired(office, clock):
    desk = office.shop().with_token(issue("support", "--customer", 1))
    clock.jump(HOUR)
    with State() as state:
        state.change(tokens.end_expired)
    clock.jump(-HOUR)
    desk.expect("denied", "get_order_history")


def test_the_policy_sets_the_longest_life_whatever_a_token_was_issued_for(office, clock):
    policy = office.policy("support", sessions={"max_ttl": "10m"})
    run("token", "issue", "--agent", "support", "--policy", policy, "--ttl", "11m", code=1)
    run("token", "issue", "--agent", "support", "--ttl", "9h", code=1)
    server = office.shop(policy=policy)
    desks = [
        server.with_token(issue("support", "--customer", 1, *options))
        for options in (["--policy", policy], ["--ttl", "1h"])
    ]
    for minutes, outcome in ((9, "done"), (2, "denied")):
        clock.jump(minutes * MINUTE)
        assert [desk.call("get_order_history").outcome for desk in desks] == [outcome] * 2


def test_revoking_stops_the_very_next_call_in_every_process_and_cancels_what_waits():
    token = issue("billing", "--customer", 1)
    with serve(token) as one, serve(token) as other:
        waiting = [
            one.call("process_refund", **REFUND).id,
            other.call("send_notification", **NOTE, reason="Asked.").id,
        ]
        assert [it.call("get_order_history").outcome for it in (one, other)] == ["done"] * 2
        assert "cancelled: 2" in run("token", "revoke", token).stdout
        assert [it.call("get_order_history").outcome for it in (one, other)] == ["denied"] * 2
    assert [shown(call)["state"] for call in waiting] == ["cancelled"] * 2
    run("approve", waiting[0], "--yes", code=1)


def test_expiry_stops_the_very_next_call_of_a_running_server(clock):
    clock.jump(5 - 30 * MINUTE)
    with serve(issue("support", "--customer", 1)) as server:
        clock.jump(30 * MINUTE - 5)
        server.call("get_order_history")
        eventually(lambda: not listed("token", "list"))
        assert "expired" in server.call("get_order_history").text


def test_a_clean_exit_ends_the_token_a_kill_does_not_and_neither_cancels(office):
    token = issue("billing", "--customer", 1)
    with serve(token) as server:
        held = server.call("process_refund", **REFUND).id
        server.process.kill()
    with serve(token) as server:
        assert server.call("check_approval", id=held).outcome == "pending"
    desk = office.shop()
    assert "closed" in desk.with_token(token).expect("denied", "get_order_history").text
    run("approve", held, "--yes")
    assert eventually(lambda: refunds(1003)) == [150]


def test_a_manager_back_from_lunch_still_finds_the_refund(office, clock):
    desk = office.shop().with_token(issue("billing", "--customer", 1))
    desk.staged("process_refund", order_id=1003, amount=5)
    held = desk.held("process_refund", **REFUND)
    clock.jump(2 * HOUR)
    desk.expect("denied", "get_order_history")
    run("approve", held, "--yes")
    eventually(lambda: refunds(1003) == [5, 150])


def test_an_expired_session_can_be_revoked_by_its_id_and_no_other_is_touched(office, clock):
    local = office.shop()
    ours = local.with_token(issue("billing", "--customer", 1)).held("process_refund", **REFUND)
    theirs = local.held("process_refund", **REFUND)
    clock.jump(HOUR)
    run("token", "revoke", shown(ours)["session"])
    assert "freeze" in run("token", "revoke", shown(theirs)["session"], code=1).output
    run("token", "revoke", "pvk_made-up", code=1)
    assert [row["id"] for row in listed("approvals")] == [theirs]
