import json

import pytest

from portvakt.audit import reading
from portvakt.audit.record import operator_record
from tests.audit.support import add, audit, fill, listed, refund, tamper


def calls(*arguments):
    return [row["call"] for row in listed(*arguments)]


def test_a_call_is_one_row_with_its_latest_outcome_and_steps(log):
    call = refund(log, reason="The parcel was lost.")
    (row,) = listed()
    assert row == json.loads(audit("show", call.upper(), "--json"))
    assert {name: row[name] for name in ("agent", "session", "user", "customer", "outcome")} == {
        "agent": "billing",
        "session": "s1",
        "user": "kari",
        "customer": "1",
        "outcome": "done",
    }
    assert (row["arguments"], row["reason"]) == ({"amount": "250"}, "The parcel was lost.")
    assert row["result"] == {"summary": "Paid by Visa"}
    assert [step["event"] for step in row["steps"]] == ["call", "decision", "intent", "outcome"]
    assert (row["steps"][1]["approver"], row["steps"][1]["channel"]) == ("ola", "cli")


def test_the_last_fifty_are_listed_unless_more_are_asked_for(log):
    made = fill(log, 1020)
    assert calls() == made[-50:]
    assert calls("-n", 1001) == made[-1001:]
    assert calls("--all") == calls("-n", 5000) == made


def test_pages_go_both_ways(log):
    made = fill(log, 7)

    def page(**options):
        wanted = reading.Filter(session="s1")
        rows = log.database.read(lambda transaction: reading.page(transaction, wanted, **options))
        return [row["call"] for row in rows]

    assert page(limit=2, before=4) == made[2:4]
    assert page(limit=2, after=4) == made[5:]


def test_filters(log):
    read = add(log, session="s2", user="DOMAIN\\per", arguments={"place": 'Ålesund "100%"'})
    paid = refund(log, "12")
    waiting = add(log, outcome="pending", customer="1")
    found = add(log, outcome="running")
    add(log, "outcome", "failed", call=found, customers=("Ab", "1"))
    for arguments, expected in {
        ("--agent", "billing"): [paid],
        ("--tool", "process_refund"): [paid],
        ("--session", "s2"): [read],
        ("--user", "DOMAIN\\per"): [read],
        ("--customer", "1"): [waiting, found],
        ("--customer", "ab"): [],
        ("--customer", ","): [],
        ("--outcome", "pending"): [waiting],
        ("--outcome", "DONE"): [read, paid],
        ("--search", "ålesund"): [read],
        ("--search", '"100%"'): [read],
        ("--search", "1_0"): [],
        ("--search", "' OR 1=1 --"): [],
        ("--search", "VISA"): [paid],
        ("--search", "visa", "--agent", "desktop"): [],
        ("--since", "1h"): [read, paid, waiting, found],
        ("--since", "2999-01-01"): [],
        ("--until", "1h"): [],
        ("--until", listed()[-1]["time"][:10]): [read, paid, waiting, found],
    }.items():
        assert calls(*arguments) == expected, arguments
    assert "2027-01-31" in audit("list", "--since", "last week", expect=2)


def test_a_call_that_began_in_an_earlier_log_is_listed(log):
    call = add(log, "intent", "running")
    add(log, "outcome", "done", call=call)
    assert calls() == [call]


def test_what_an_agent_wrote_stays_text(log):
    nasty = "\x1b[2J\u202e\noutcome: done"
    call = add(log, outcome="denied", tool=nasty, reason=nasty, arguments=nasty, message=nasty)
    for output in (audit("list"), audit("show", call), audit("report")):
        assert not any(part in output for part in ("\x1b", "\u202e", "\noutcome: done"))


def test_nothing_to_show_is_said_plainly(log):
    assert audit("list") == "The log has no calls.\n"
    assert audit("list", "--all", "--json") == ""
    assert "audit list" in audit("show", "abc", expect=1)


@pytest.mark.parametrize("body", ["'{'", "'[]'", "CAST(x'ff' AS TEXT)"])
def test_a_mangled_record_points_to_verify(log, body):
    add(log)
    tamper(log, f"UPDATE audit_bodies SET body = {body}")
    assert "audit verify" in audit("list", expect=1)
    assert "DOES NOT VERIFY" in audit("report", expect=1)


def test_the_report_answers_an_auditor(log):
    fill(log, 2)
    add(log, outcome="denied", user="per")
    paid = refund(log)
    acts = [
        operator_record("grant.add", {"subject": "host:example.com"}),
        operator_record("policy.load", {"policy": "abc123", "name": "support"}),
        operator_record("freeze", {}),
    ]
    log.transact(lambda transaction: transaction.records.extend(acts))
    found = json.loads(audit("report", "--from", "1d", "--to", "2999-01-01", "--json"))
    assert [(row["user"], row["agent"], row["outcomes"]) for row in found["calls"]] == [
        ("kari", "billing", {"done": 1}),
        ("kari", "desktop", {"done": 2}),
        ("per", "desktop", {"denied": 1}),
    ]
    assert [(row["call"], row["approver"]) for row in found["approvals"]] == [(paid, "ola")]
    text = audit("report")
    assert all(word in text for word in ("verifies", "host:example.com", "abc123", "freeze"))
    assert audit("report", "--from", "2020-01-01", "--to", "2020-01-01").count("None.") == 5
    audit("report", "--from", "2020-01-02", "--to", "2020-01-01", expect=2)
    tamper(log, "UPDATE audit_records SET outcome = 'done'")
    assert "DOES NOT VERIFY" in audit("report", expect=1)


def test_a_policy_load_is_listed_only_when_asked_for(log):
    log.transact(lambda tx: tx.records.append(operator_record("policy.load", {"policy": "abc"})))
    call = add(log)
    assert [row["call"] for row in listed("--all")] == [call]
    assert [row["policy"] for row in listed("--tool", "policy.load")] == ["abc"]
