"""Each anomaly signal through a real server: it is listed, money asks, and harmless work runs."""

import json
import time
from contextlib import closing

import pytest

from portvakt.home import Home
from portvakt.store.database import open_database
from tests.anomalies.history import HOUR, experienced
from tests.anomalies.receiver import SECRET, Receiver
from tests.support.server import cli, eventually, rows, start

TOOLS = ("calculate", "get_order_history", "process_refund")
HIDDEN = "Damaged\u200b\u200c\u200b\u200c in transit"


def give_a_past(tools=TOOLS, hours_ago=0):
    watcher = experienced("billing", tools, until=time.time() - hours_ago * HOUR)
    with closing(open_database(Home.find())) as database:
        database.write(watcher.flush)


@pytest.fixture
def billing(tmp_path):
    """Starts a server for the billing agent, with any more lines of policy."""
    folder, policy = tmp_path / "files", tmp_path / "policy.toml"
    folder.mkdir()

    def billing(more="", env=None):
        policy.write_text(f'extends = "full"\n{more}', encoding="utf-8")
        return start(folder, "--policy", policy, "--agent", "billing", "--customer", 1, env=env)

    return billing


def refund(server, reason="Damaged in transit"):
    """A small refund, which needs nobody's approval unless something is odd."""
    orders = server.call("get_order_history").data["orders"]
    order = next(o for o in orders if float(o["total"]) > 200 and not float(o["refunded"]))
    return server.call("process_refund", order_id=order["id"], amount="5.00", reason=reason)


def add(server, terms=2):
    return server.call("calculate", expression=" + ".join(["100"] * terms))


def be_refused(server, times):
    replies = [server.call("delete_customer_record", reason="Tidying") for _ in range(times)]
    assert {reply.outcome for reply in replies} == {"denied"}
    return replies


def alerts():
    return [(row["signal"], row["call"]) for row in rows("alerts")]


@pytest.mark.parametrize("experienced_agent", [False, True])
def test_usual_work_raises_nothing(billing, experienced_agent):
    if experienced_agent:
        give_a_past()
    with billing() as server:
        for _ in range(20 if experienced_agent else 300):
            assert add(server).outcome == "done"
        assert refund(server, "Ødelagt på vei 👩\u200d💻").outcome in ("staged", "done")
    assert alerts() == []


def test_a_tool_that_the_agent_has_never_used(billing):
    give_a_past(tools=["get_order_history"])
    with billing() as server:
        read, money = add(server), refund(server)
    assert (read.outcome, money.outcome) == ("done", "pending")
    assert alerts() == [("new_tool", read.id), ("new_tool", money.id)]


def test_a_spike_in_the_call_rate(billing):
    give_a_past()
    with billing() as server:
        reads = [add(server) for _ in range(60)]
        assert refund(server).outcome == "pending"
    assert {read.outcome for read in reads} == {"done"}
    assert alerts() == [("rate_spike", reads[30].id)]


def test_long_arguments_against_a_baseline_from_before_a_restart(billing):
    with billing() as server:
        for _ in range(20):
            add(server)
    with billing() as server:
        reads = [add(server, terms=40) for _ in range(25)]
    assert {read.outcome for read in reads} == {"done"}
    assert alerts() == [("long_arguments", read.id) for read in reads]


def test_odd_characters(billing, tmp_path):
    with billing() as server:
        edit = server.call("write_file", path=str(tmp_path / "files/note.txt"), content=HIDDEN)
        money = refund(server, HIDDEN)
    assert (edit.outcome, money.outcome) == ("done", "pending")
    assert alerts() == [("odd_characters", edit.id), ("odd_characters", money.id)]
    assert "Damaged" not in cli("alerts", "--json").stdout


def test_unusual_hours(billing):
    give_a_past(hours_ago=12)
    with billing() as server:
        read, money = add(server), refund(server)
    assert (read.outcome, money.outcome) == ("done", "pending")
    assert alerts() == [("unusual_hours", read.id)]


def test_a_burst_of_refusals_which_a_restart_does_not_clear(billing):
    with billing() as server:
        refusals = be_refused(server, 15)
    with billing() as server:
        assert (add(server).outcome, refund(server).outcome) == ("done", "pending")
    assert alerts() == [("refusal_burst", refusals[9].id)]


@pytest.mark.parametrize("signal", ["odd_characters", "refusal_burst"])
def test_a_policy_can_raise_a_finding_to_a_freeze(billing, signal):
    with billing(f'[anomalies]\nfreeze_on = ["{signal}"]') as server:
        if signal == "refusal_burst":
            be_refused(server, 10)
        else:
            assert refund(server, HIDDEN).outcome == "denied"
        assert add(server).outcome == "denied"
        cli("unfreeze", "billing")
        assert add(server).outcome == "done"
    assert [found for found, _ in alerts()] == [signal]


def test_a_finding_reaches_the_webhook(billing):
    with (
        Receiver() as receiver,
        billing(
            f'[webhook]\nurl = "{receiver.url}"', {"PORTVAKT_WEBHOOK_SECRET": SECRET}
        ) as server,
    ):
        read = server.call("calculate", expression="1 + 1", reason=HIDDEN)
        ((_, headers, body),) = eventually(lambda: receiver.requests)
    event = json.loads(body)
    assert (event["type"], event["data"]["call"]) == ("alert.raised", read.id)
    assert headers["webhook-signature"].startswith("v1,")
