"""Real processes that stop, die and race: each effect happens once, or is reported as unknown."""

import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from portvakt.actions.decisions import Approver, approve
from portvakt.harness import PORTVAKT, Called, Connection
from portvakt.state import State
from portvakt_policies.errors import FailedError
from tests.actions.desk import DAY, NOTE, listed, records, refunds, run, shown
from tests.support.server import cli, eventually, settled, start
from tests.support.smtp import MailServer

REFUND = {"order_id": "1003", "amount": "120", "reason": "It arrived torn."}
BILLING = ("--agent", "billing", "--customer", "1")
RESUME, ACT = "portvakt.middleware.resume", "portvakt.middleware.act"
PAY = "portvakt_tools.customers.refunding:ProcessRefund"
SEND = "portvakt_tools.customers.messaging:MailTool.apply"


def dying(when, step, *arguments):
    return [sys.executable, "-P", str(Path(__file__).with_name("dying.py")), when, step, *arguments]


def die_working(when, step, policy="support"):
    worker = subprocess.run(dying(when, step, "worker", "--once", "--policy", policy), timeout=60)
    assert worker.returncode not in (0, 1, 2), "the step was never reached"


def approved_with_no_server(desk, tool, **arguments):
    held = desk.held(tool, **arguments)
    desk.stop()
    run("approve", held, "--yes")
    return held


def test_a_held_call_survives_a_kill_and_approve_names_a_command_that_carries_it_out(office):
    path = office.file("a.txt")
    with start(office.folder) as server:
        held = server.call("delete_file", path=str(path)).id
        server.process.kill()
    said = cli("approve", held, "--yes").stdout
    assert "No server of this deployment is running" in said and path.exists()
    cli(*shlex.split(said.partition("or run: ")[2])[1:])
    assert not path.exists()
    with start(office.folder) as server:
        again = server.call("delete_file", path=str(path))
    assert (again.outcome, again.meta["approval"]) == ("done", held)


def test_a_worker_releases_the_outbox_and_held_refunds_of_a_server_that_has_gone(office):
    with MailServer(office.root) as smtp:
        mail = {"sender": "help@example.com", "smtp": smtp.settings, "delay": "1s"}
        policy = office.policy("support", mail=mail, customers={"refund_hold": "1s"})
        desk = office.shop(policy=policy, env=smtp.environment)
        desk.staged("send_notification", **NOTE)
        desk.staged("process_refund", order_id=1003, amount=5)
        desk.stop()
        assert (smtp.recipients, refunds(1003)) == ([], [])
        with Connection(
            [*PORTVAKT, "worker", "--policy", policy], desk.runtime.state.environment
        ) as it:
            eventually(lambda: not listed("approvals"))
            it.process.terminate()
        assert (smtp.recipients, refunds(1003)) == ([["kari@example.com"]], [5])


@pytest.mark.parametrize(
    ("when", "step"),
    [
        ("after", f"{PAY}.plan"),
        ("after", f"{RESUME}:_start"),  # The intent is written, and not committed.
        ("before", f"{PAY}.apply"),
        ("after", "portvakt_tools.customers.records:Records.add_refund"),  # Nor is the refund.
        ("after", f"{PAY}.apply"),
        ("after", f"{ACT}:take_in"),  # Nor is the outcome.
        ("after", f"{ACT}:change"),
    ],
)
def test_killed_at_any_step_an_approved_refund_is_paid_once(office, when, step):
    held = approved_with_no_server(office.shop(), "process_refund", **REFUND)
    die_working(when, step)
    desk = office.shop()
    desk.catch_up()
    assert desk.settled(held).outcome == "done"
    desk.done("process_refund", **REFUND)
    assert refunds(1003) == [120]
    run("audit", "verify")


def test_a_call_that_kills_every_server_is_given_up_and_reported(office):
    held = approved_with_no_server(office.shop(), "process_refund", **REFUND)
    for _ in range(3):
        die_working("before", f"{PAY}.apply")
    assert "did not take effect" in office.shop().settled(held).text
    assert f"{held}  FAILED" in run("approvals").stdout
    assert refunds(1003) == []


@pytest.mark.parametrize("when", ["before", "after"])
def test_mail_that_may_have_gone_is_unknown_until_a_person_settles_it(
    office, monkeypatch, clock, when
):
    with MailServer(office.root) as smtp:
        for name, value in smtp.environment.items():
            monkeypatch.setenv(name, value)
        policy = office.policy("support", mail={"sender": "a@example.com", "smtp": smtp.settings})
        mail = {"to": "ann@example.com", **NOTE}
        held = approved_with_no_server(office.shop(policy=policy), "send_email", **mail)
        die_working(when, SEND, policy)
        desk = office.shop(policy=policy)
        assert "outcome is unknown" in desk.settled(held).text
        clock.jump(DAY)
        assert "Do not repeat" in desk.expect("failed", "send_email", **mail).text
        assert f"{held}  UNKNOWN" in run("approvals").stdout
        went = when == "after"
        run("settle", held, "--happened" if went else "--did-not-happen")
        assert desk.call("check_approval", id=held).outcome == ("done" if went else "failed")
        assert (len(smtp.recipients), listed("approvals")) == (int(went), [])


def test_a_write_whose_reply_was_lost_has_one_effect_and_can_be_undone(office):
    path = office.file("a.txt", "one\n")
    edit = {"path": str(path), "edits": [{"oldText": "one\n", "newText": "two\n"}]}
    step = "portvakt_tools.files.changes:ChangeTool.apply"
    with Connection(dying("after", step, "serve", str(office.folder))) as server:
        server.initialize()
        with pytest.raises(FailedError):
            server.call("edit_file", **edit)
    (lost,) = listed("approvals")
    desk = office.desktop()
    assert desk.settled(lost["id"]).outcome == "done"
    desk.call("edit_file", **edit)
    assert path.read_text() == "two\n"
    run("undo", lost["id"], "--yes")
    assert path.read_text() == "one\n"


def test_a_payment_whose_reply_was_lost_is_not_made_again_by_a_retry(office):
    policy = office.policy("support", customers={"refund_hold": 0})
    small = REFUND | {"amount": "10"}
    with Connection(
        dying("after", f"{PAY}.apply", "serve", "--policy", policy, *BILLING)
    ) as server:
        server.initialize()
        with pytest.raises(FailedError):
            server.call("process_refund", **small)
    (lost,) = listed("approvals")
    assert (
        lost["id"] in office.shop(policy=policy).expect("pending", "process_refund", **small).text
    )
    assert refunds(1003) == [10]


def test_an_interrupted_undo_is_finished_by_running_it_again(office):
    desk, path = office.desktop(), office.file("a.txt")
    held = desk.held("delete_file", path=path)
    desk.approved(held)
    desk.stop()
    subprocess.run(dying("after", "portvakt.actions.undo:Undoer._undo", "undo", held, "--yes"))
    assert (path.exists(), shown(held)["state"]) == (True, "done")
    run("undo", held, "--yes")
    assert (path.read_text(), shown(held)["state"]) == ("Some text.\n", "undone")


def test_servers_racing_on_each_approval_send_each_mail_once(office):
    with MailServer(office.root) as smtp, ExitStack() as stack:
        policy = office.policy("support", mail={"sender": "a@example.com", "smtp": smtp.settings})
        env = smtp.environment | {"PORTVAKT_APPROVAL_WAIT": "30"}
        servers = [stack.enter_context(start("--policy", policy, *BILLING, env=env)) for _ in "ab"]
        for number in range(6):
            mail = {"to": f"n{number}@example.com", "reason": "Asked.", **NOTE}
            call = {"name": "send_email", "arguments": mail}
            waiting = [(server, server.begin("tools/call", call)) for server in servers]
            (held,) = eventually(lambda: listed("approvals"))
            run("approve", held["id"], "--yes")
            assert [Called(server.result(it)).outcome for server, it in waiting] == ["done"] * 2
            assert [event for event, _, _ in records(held["id"])].count("intent") == 1
        assert smtp.recipients == [[f"n{number}@example.com"] for number in range(6)]


def test_concurrent_refunds_keep_to_the_budget_and_to_what_was_paid(office):
    with ExitStack() as stack:
        # Two deployments, which share only the customer.
        policies = [office.policy("support", it, customers={"refund_hold": 0}) for it in "ab"]
        servers = [stack.enter_context(start("--policy", it, *BILLING)) for it in policies]
        calls = [
            (server, {"name": "process_refund", "arguments": REFUND | {"amount": f"45.{n:02}"}})
            for n, server in enumerate(servers * 6)
        ]
        sent = [(server, server.begin("tools/call", call)) for server, call in calls]
        replies = [(server, Called(server.result(it))) for server, it in sent]
        assert len(refunds(1003)) == 2
        held = [(server, reply.id) for server, reply in replies if reply.outcome == "pending"]
        approve_all(call for _, call in held)
        outcomes = sorted(settled(server, call).outcome for server, call in held)
    assert outcomes == ["denied"] * 5 + ["done"] * 5
    assert len(refunds(1003)) == 7 and sum(refunds(1003)) <= 349


def approve_all(calls):
    """In one commit, so that both servers find them due at the same moment."""
    manager = Approver("manager", "api")
    with State() as state:
        state.change(lambda it: [approve(it, call, manager) for call in calls])


def test_the_command_that_approve_names_for_a_wrapped_server_is_of_the_same_deployment(office):
    path = office.folder / "a.txt"
    inner = ["env", f"PORTVAKT_HOME={office.root / 'inner'}", *PORTVAKT, "serve", office.folder]
    with start("--name", "notes", "--labels", "none", "--", *inner, command="wrap") as server:
        server.tools()
        held = server.call("write_file", path=str(path), content="Hello.").id
    command = shlex.split(run("approve", held, "--yes").stdout.partition("or run: ")[2])
    assert command[:4] == ["cd", str(Path.cwd()), "&&", "portvakt"]
    with Connection([*PORTVAKT, *command[4:]]):
        eventually(lambda: shown(held)["state"] == "done")
    assert path.read_text() == "Hello."
