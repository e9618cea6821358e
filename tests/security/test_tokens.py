"""A token that has ended opens nothing, from the very next call."""

import time

from portvakt.state import State
from tests.security.stage import WHY
from tests.support.server import eventually

LARGE_REFUND = {"order_id": 1003, "amount": "300"} | WHY


def issue(stage, *options):
    return stage.cli("token", "issue", "--agent", "admin", "--customer", 1, *options).strip()


def assert_shut_out(stage, server, word):
    calls, before = stage.good_calls(), stage.effects()
    replies = [server.call(tool, **arguments) for tool, arguments in calls.items()]
    assert {(reply.outcome, word in reply.text) for reply in replies} == {("denied", True)}
    assert server.tools() == {}
    assert stage.effects() == before
    log = stage.log()
    assert {log[reply.id]["rule"] for reply in replies} == {"session"}


def test_revoking_stops_every_process_and_cancels_what_waits(stage):
    token, policy = issue(stage), stage.policy(mail={"delay": "1h"})
    servers = [stage.serve(policy, token=token) for _ in range(2)]
    held = servers[0].call("process_refund", **LARGE_REFUND)
    staged = servers[1].call("send_notification", subject="Hello", body="Hello", **WHY)
    assert (held.outcome, staged.outcome) == ("pending", "staged")
    stage.cli("token", "revoke", token)
    for server in servers:
        assert_shut_out(stage, server, "revoked")
    assert stage.rows("approvals") == []
    stage.cli("approve", held.id, "--yes", code=1)


def test_expiry_stops_the_agent_and_leaves_its_question_for_a_person(stage):
    policy = stage.policy()
    server = stage.serve(policy, token=issue(stage))
    held = server.call("process_refund", **LARGE_REFUND)
    assert held.outcome == "pending"
    # Time passes for the token as it would in half an hour, without the wait.
    with State(stage.env) as state:
        state.change(lambda it: it.run("UPDATE sessions SET expires = ?", (time.time(),)))
    assert_shut_out(stage, server, "expired")
    stage.cli("approve", held.id, "--yes")
    assert eventually(lambda: stage.effects()["refunds"][1:])[0][1:3] == (1003, "300.00")


def test_a_token_lasts_no_longer_than_asked(stage):
    assert_shut_out(stage, stage.serve(token=issue(stage, "--ttl", "0.01s")), "expired")


def test_a_clean_exit_ends_the_token_and_only_its_hash_is_kept(stage):
    token, policy = issue(stage, "--permission", "orders.read"), stage.policy()
    with stage.serve(policy, token=token) as server:
        assert set(server.tools()) == {"get_order_history", "check_approval"}
        assert server.call("get_customer_profile").outcome == "denied"
    assert_shut_out(stage, stage.serve(policy, token=token), "closed")
    files = [path for path in stage.home.rglob("*") if path.is_file()]
    assert not any(token.encode() in path.read_bytes() for path in files)


def test_an_unknown_token_is_not_the_os_user(stage):
    assert_shut_out(stage, stage.serve(token="pvk_" + "A" * 43), "not known")
