"""Hours, days, rates and budgets in a policy."""

from datetime import UTC, datetime

import pytest

from tests.actions.desk import DAY, issue, refunds
from tests.support.server import start

OFFICE = {"hours": "08:00-17:00", "days": ["mon", "tue", "wed", "thu", "fri"]}
NIGHT = {"hours": "22:00-06:00", "days": ["fri"]}


def limited(office, tool="get_order_history", **limit):
    return office.policy("support", limits={"ours": {"tools": [tool], **limit}})


@pytest.mark.parametrize(
    ("times", "moments"),
    [
        (
            OFFICE,
            {
                "2027-01-04 06:59": "denied",  # A Monday, an hour behind Oslo.
                "2027-01-04 07:00": "done",
                "2027-01-04 15:59": "done",
                "2027-01-04 16:00": "denied",
                "2027-01-09 12:00": "denied",
                "2027-07-05 06:00": "done",  # Summer time.
                "2027-07-05 15:00": "denied",
            },
        ),
        (
            NIGHT,
            {
                "2027-01-08 03:00": "denied",
                "2027-01-08 21:00": "done",
                "2027-01-09 04:59": "done",
                "2027-01-09 21:00": "denied",
            },
        ),
    ],
)
def test_hours_and_days_are_those_of_the_named_zone(office, clock, times, moments):
    desk = office.shop(policy=limited(office, timezone="Europe/Oslo", **times))
    for moment, outcome in moments.items():
        clock.set(datetime.fromisoformat(moment).replace(tzinfo=UTC))
        reply = desk.expect(outcome, "get_order_history")
        assert outcome == "done" or "Europe/Oslo" in reply.text
        desk.done("get_customer_profile")


def test_a_rate_counts_an_agents_calls_across_sessions_and_processes(office, clock):
    policy = limited(office, calls_per_minute=4)
    with start("--policy", policy, "--agent", "billing", "--customer", 2) as server:
        desk = office.shop(policy=policy)
        assert server.call("get_order_history").outcome == "done"
        calls = [desk.begin("get_order_history") for _ in range(6)]
        assert sorted(call.result(30).outcome for call in calls) == ["denied"] * 3 + ["done"] * 3
        assert "4 calls a minute" in server.call("get_order_history").text
    desk.session("support", 1).done("get_order_history")
    clock.jump(61)
    desk.done("get_order_history")


def test_setting_the_clock_back_does_not_shut_an_agent_out(office, clock):
    desk = office.shop(policy=limited(office, calls_per_minute=1))
    desk.done("get_order_history")
    clock.jump(-DAY)
    assert [desk.call("get_order_history").outcome for _ in "ab"] == ["done", "denied"]


def test_a_hard_budget_adds_up_over_customers_and_refuses(office, clock):
    budget = {"budget": 50, "currency": "USD", "per": ["agent"], "over_budget": "deny"}
    first = office.shop(policy=limited(office, "process_refund", **budget))
    first.staged("process_refund", order_id=1003, amount=30)
    second = first.with_token(issue("billing", "--customer", 2))
    assert "limit of 50" in second.expect("denied", "process_refund", order_id=2003, amount=21).text
    second.staged("process_refund", order_id=2003, amount=20)
    clock.jump(DAY / 2)
    first.catch_up()
    assert (refunds(1003), refunds(2003)) == ([30], [20])
    first.expect("denied", "process_refund", order_id=1003, amount=1)
    clock.jump(DAY + 60)
    first.staged("process_refund", order_id=1003, amount=50)
