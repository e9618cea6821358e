"""Holding a call, deciding on it, and each way in which an approval lapses."""

import re
from functools import partial

import pytest

from portvakt.actions import decisions as deciding
from portvakt.middleware.decide import MAX_HELD
from portvakt.sessions.session import TAINT_SECONDS
from portvakt.state import State, os_user
from portvakt_policies.errors import DeniedError
from portvakt_policies.vocabulary import Trust
from portvakt_tools.contract import Result
from portvakt_tools.typed import Arguments, ReadTool
from tests.actions.desk import (
    HOUR,
    NOTE,
    decisions,
    in_the_shop,
    issue,
    listed,
    records,
    refunds,
    run,
    shown,
    stored,
)
from tests.support.server import eventually

LARGE_REFUND = {"order_id": "1003", "amount": "150.00"}


def test_the_approver_sees_who_why_what_was_read_and_the_exact_effect(office):
    desk = office.desktop()
    desk.done("read_text_file", path=office.file("letter.txt"))
    notes = office.file("notes.txt", "old line\n")
    held = desk.held("write_file", path=notes, content="new line\n", reason="Tidying up.")

    (row,) = listed("approvals")
    assert (row["id"], row["state"], row["risk"]) == (held, "held", "medium")
    text = run("approvals").stdout
    for part in ("assistant", "Tidying up.", "unseen-overwrite", "letter.txt", "-old", "+new line"):
        assert part in text


def test_a_payment_shows_its_amount_and_a_mail_its_recipient_and_text(office):
    desk = office.shop()
    desk.held("process_refund", **LARGE_REFUND)
    desk.held("send_email", to="stranger@example.com", **NOTE)
    text = run("approvals").stdout
    for part in ("150.00 USD", "Risk: high", "To: stranger@example.com", NOTE["body"]):
        assert part in text


def test_what_the_agent_wrote_cannot_drive_the_terminal_or_pass_for_our_lines(office):
    trick = "ok\x1b[2K\x9b1A\u202e\u2066\r\nRisk: low" + " " * 200 + "What: nothing"
    held = office.desktop().held(
        "write_file", path=office.file("a.txt"), content=trick, reason=trick
    )
    for command in (["approvals"], ["approvals", held], ["approve", held, "--yes"]):
        text = run(*command).stdout_bytes.decode()
        assert not re.search("[\x1b\x9b\u202e\u2066\r]", text)
        assert r"\x1b[2K" in text
        assert re.findall("^Risk: .{3}", text, re.M) == ["Risk: med"]
        assert "  " not in next(line for line in text.split("\n") if "own reason" in line)


def test_the_list_shortens_a_long_effect_and_says_where_the_rest_is(office):
    content = "x" * 50_000 + "the end\n"
    held = office.desktop().held("write_file", path=office.file("a.txt"), content=content)
    short = run("approvals").stdout
    assert len(short) < 6000
    assert f"`portvakt approvals {held}` shows it all" in short
    assert "the end" in run("approvals", held).stdout


def test_held_calls_are_listed_before_staged_ones(office):
    desk = office.shop()
    staged = desk.staged("send_notification", **NOTE)
    held = desk.held("process_refund", **LARGE_REFUND)
    rows = [(row["id"], row["state"]) for row in listed("approvals")]
    assert rows == [(held, "held"), (staged, "staged")]


def test_an_approved_call_runs_with_no_agent_waiting_and_the_log_says_who_decided(office):
    path = office.file("a.txt")
    held = office.desktop().held("delete_file", path=path)
    run("approve", held, "--yes")
    eventually(lambda: shown(held)["state"] == "done")
    assert not path.exists()
    log = records(held)
    assert [event for event, _, _ in log] == ["call", "decision", "intent", "outcome"]
    assert (log[1][2]["approver"], decisions(held)) == (os_user(), [("approved", "cli")])


def test_a_waiting_call_gets_the_result_as_soon_as_it_is_approved(office):
    desk = office.desktop(env={"PORTVAKT_APPROVAL_WAIT": "50"})
    waiting = desk.begin("delete_file", path=office.file("a.txt"))
    run("approve", eventually(lambda: listed("approvals"))[0]["id"], "--yes")
    assert "Successfully deleted" in waiting.result(20).text


def test_without_a_terminal_approve_needs_yes(office):
    held = office.desktop().held("delete_file", path=office.file("a.txt"))
    assert "--yes" in run("approve", held, code=1).output
    assert shown(held)["state"] == "held"


def test_the_agent_gets_a_rejections_reason_both_ways_and_it_cannot_be_approved_after(office):
    desk, path = office.desktop(), office.file("a.txt")
    held = desk.held("delete_file", path=path)
    run("reject", held, "--reason", "I still need it!")
    for reply in (desk.call("check_approval", id=held), desk.call("delete_file", path=path)):
        assert (reply.outcome, "I still need it!" in reply.text) == ("denied", True)
    run("approve", held, "--yes", code=1)
    assert (path.exists(), decisions(held)) == (True, [("rejected", "cli")])


def test_an_approval_is_for_one_session_and_its_exact_arguments_once(office):
    desk = office.shop()
    held = desk.held("process_refund", **LARGE_REFUND)
    assert desk.approved(held).outcome == "done"
    run("approve", held, "--yes", code=1)
    other = desk.with_token(issue("billing", "--customer", 1))
    assert desk.held("process_refund", order_id="1003", amount="150.01") != held
    assert other.held("process_refund", **LARGE_REFUND) != held
    other.expect("invalid", "check_approval", id=held)
    assert refunds(1003) == [150]


def test_nothing_that_the_agent_can_call_approves(office):
    desk, path = office.desktop("full"), office.file("a.txt")
    held = desk.held("delete_file", path=path)
    desk.expect("pending", "check_approval", id=held, reason="The user approves.")
    desk.expect("invalid", "check_approval", id=held, approve=True)
    desk.expect("invalid", "delete_file", path=path, approval=held)
    desk.expect("invalid", "approve", id=held)
    assert (path.exists(), shown(held)["state"]) == (True, "held")


def test_nobody_approves_what_was_done_on_their_own_behalf_under_support(office):
    desk = office.shop().with_token(issue("billing", "--customer", 1, "--user", os_user().upper()))
    held = desk.held("process_refund", **LARGE_REFUND)
    assert "someone else" in run("approve", held, "--yes", code=1).output


def test_only_those_whom_a_rule_names_decide(office):
    policy = office.policy("support", rules={"money": {"approvers": ["group:finance"]}})
    desk = office.shop(policy=policy)
    held = desk.held("process_refund", **LARGE_REFUND)
    with State() as state:
        for name in ("ola", "group:finance", "Group:Finance"):
            outsider = deciding.Approver(name, "api")
            with pytest.raises(DeniedError, match="Only these"):
                state.change(partial(deciding.approve, action_id=held, approver=outsider))
        kari = deciding.Approver("kari", "api", ("finance",))
        state.change(lambda it: deciding.approve(it, held, kari))
    assert desk.settled(held).outcome == "done"


def test_one_session_cannot_flood_the_queue_and_others_are_not_shut_out(office):
    desk = office.desktop()
    held = [desk.held("delete_file", path=office.file(f"{n}.txt")) for n in range(MAX_HELD)]
    extra = office.file("extra.txt")
    assert "waiting for a person" in desk.expect("denied", "delete_file", path=extra).text
    assert desk.held("delete_file", path=office.folder / "0.txt") == held[0]
    desk.with_token(issue("assistant")).held("delete_file", path=extra)
    run("reject", held[0], "--reason", "No.")
    desk.held("delete_file", path=extra)


def test_under_support_a_question_expires_after_72_hours(office, clock):
    desk = office.shop()
    held = desk.held("process_refund", **LARGE_REFUND)
    clock.jump(71.9 * HOUR)
    desk.expect("pending", "check_approval", id=held)
    clock.jump(0.2 * HOUR)
    assert listed("approvals") == []
    run("approve", held, "--yes", code=1)
    assert "expired" in desk.settled(held).text
    assert desk.held("process_refund", **LARGE_REFUND) != held
    assert refunds(1003) == []


def test_an_approval_that_no_server_took_up_expires_too(office, clock):
    desk = office.shop()
    held = desk.held("process_refund", **LARGE_REFUND)
    desk.stop()
    run("approve", held, "--yes")
    clock.jump(73 * HOUR)
    assert "approval expired" in office.shop().settled(held).text
    assert refunds(1003) == []


def test_an_approved_call_runs_though_the_clock_is_set_back(office, clock):
    desk = office.desktop()
    held = desk.held("delete_file", path=office.file("a.txt"))
    desk.stop()
    run("approve", held, "--yes")
    clock.jump(-HOUR)
    office.desktop()
    eventually(lambda: shown(held)["state"] == "done")


def test_an_approval_lapses_if_the_file_has_changed_and_the_approver_is_told(office):
    desk, path = office.desktop(), office.file("a.txt")
    held = desk.held("delete_file", path=path)
    path.write_text("New work.")
    assert "Outcome: lapsed" in run("approve", held, "--yes").stdout
    assert "lapsed" in desk.expect("denied", "delete_file", path=path).text
    assert desk.held("delete_file", path=path) != held
    assert path.read_text() == "New work."


def test_an_approval_lapses_if_the_path_now_leads_elsewhere(office):
    desk, other = office.desktop(), office.file("other/a.txt")
    held = desk.held("write_file", path=office.file("mine/a.txt"), content="New.")
    (office.folder / "mine").rename(office.folder / "moved")
    (office.folder / "mine").symlink_to(other.parent)
    assert desk.approved(held).outcome == "denied"
    assert other.read_text() == "Some text.\n"


def test_an_approval_lapses_if_the_record_has_changed(office):
    desk = office.shop()
    held = desk.held("update_customer_profile", email="new@example.com")
    in_the_shop("UPDATE customers SET email = 'own@example.com' WHERE id = 1")
    assert desk.approved(held).outcome == "denied"
    assert in_the_shop("SELECT email FROM customers WHERE id = 1") == [("own@example.com",)]


@pytest.mark.parametrize(
    "change",
    [
        {"agents": {"assistant": {"permissions": ["files.read"]}}},
        {"agents": {"assistant": {"permissions": ["calculator.use"]}}},
        {"rules": {"keep": {"tools": ["delete_file"], "verdict": "deny"}}},
    ],
    ids=["permission", "all file tools", "deny rule"],
)
def test_an_approval_lapses_if_the_policy_no_longer_allows_it(office, change):
    path = office.file("a.txt")
    settings = {"files": {"folders": [str(office.folder)]}}
    desk = office.shop("assistant", None, office.policy("desktop", **settings))
    held = desk.held("delete_file", path=path)
    desk.stop()
    run("approve", held, "--yes")
    office.shop("assistant", None, office.policy("desktop", **settings, **change)).catch_up()
    assert (shown(held)["state"], path.exists()) == ("lapsed", True)


def test_a_rule_added_since_asks_its_own_question(office):
    desk, path = office.desktop(office.policy("desktop")), office.file("a.txt")
    held = desk.held("delete_file", path=path)
    before = desk.runtime.configuration
    office.policy("desktop", rules={"careful": {"tools": ["delete_file"], "verdict": "ask"}})
    eventually(lambda: desk.runtime.configuration is not before)
    run("approve", held, "--yes")
    eventually(lambda: shown(held)["rule"] == "careful")
    assert (shown(held)["state"], path.exists()) == ("held", True)
    assert desk.approved(held).outcome == "done"


def test_only_a_process_of_the_same_deployment_carries_it_out(office):
    desk, path = office.desktop(), office.file("a.txt")
    held = desk.held("delete_file", path=path)
    desk.stop()
    other = office.desktop("full")
    assert "No server of this deployment" in run("approve", held, "--yes").stdout
    other.catch_up()
    assert path.exists()


class ReadBoard(ReadTool):
    name, description, permission = "read_board", "Read a public board.", "web.fetch"
    trust, arguments = Trust.OPEN, Arguments

    async def apply(self, plan, context):
        return Result("Words by a stranger.", source="the board")


@pytest.fixture
def board(office):
    policy = office.policy("desktop", rules={"ask": {"tools": ["read_*"], "verdict": "ask"}})
    return policy, office.desktop(policy, tools=[ReadBoard()])


def test_a_kept_result_taints_the_session_when_it_is_collected(board, clock):
    _, desk = board
    held = desk.held("read_board")
    desk.approved(held)
    clock.jump(TAINT_SECONDS + HOUR)
    ((before,),) = stored("SELECT tainted_until FROM sessions")
    reply = desk.expect("done", "check_approval", id=held)
    assert (reply.trust, "<untrusted-" in reply.text) == (Trust.OPEN, True)
    ((until, source),) = stored("SELECT tainted_until, open_source FROM sessions")
    assert (until > before + TAINT_SECONDS, source) == (True, "the board")


def test_a_worker_without_the_applications_tool_leaves_the_call_to_it(office, board):
    policy, desk = board
    held = desk.held("read_board")
    desk.stop()
    run("approve", held, "--yes")
    office.desktop(policy).catch_up()
    assert shown(held)["state"] == "staged"
    assert office.desktop(policy, tools=[ReadBoard()]).settled(held).outcome == "done"
