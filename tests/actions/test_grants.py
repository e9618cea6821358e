"""One answer for many calls, and where it stops."""

import pytest

from portvakt.state import os_user
from tests.actions.desk import DAY, MINUTE, NOTE, issue, listed, records, run, shown
from tests.support.server import eventually


@pytest.fixture
def desk(office):
    return office.desktop()


def grant(desk, path, *options):
    assert desk.approved(desk.held("delete_file", path=path), *options).outcome == "done"


def test_thirty_deletes_one_after_another_are_one_question(office, desk):
    first, *rest = (office.file(f"old/{n}.txt") for n in range(30))
    grant(desk, first, "--for", "10m")
    calls = [desk.done("delete_file", path=path) for path in rest]
    assert list((office.folder / "old").iterdir()) == []
    assert records(calls[0])[0][2]["grants"] == [listed("grants", "list")[0]["id"]]


def test_thirty_deletes_sent_together_are_one_question(office, desk):
    outside = desk.held("delete_file", path=office.file("keep/a.txt"))
    calls = [desk.begin("delete_file", path=office.file(f"old/{n}.txt")) for n in range(30)]
    held = [call.result(30).approval for call in calls]
    assert "29 more" in run("approve", held[7], "--yes", "--for", "10m").stdout
    eventually(lambda: [row["id"] for row in listed("approvals")] == [outside])
    assert list((office.folder / "old").iterdir()) == []


def test_a_grant_for_a_time_ends(office, desk, clock):
    grant(desk, office.file("a.txt"), "--for", "10m")
    clock.jump(9 * MINUTE)
    desk.done("delete_file", path=office.file("b.txt"))
    clock.jump(2 * MINUTE)
    desk.held("delete_file", path=office.file("c.txt"))
    assert listed("grants", "list") == []


def test_a_grant_for_some_calls_lets_just_that_many_more_run_even_together(office, desk):
    grant(desk, office.file("first.txt"), "--calls", 15)
    calls = [desk.begin("delete_file", path=office.file(f"{n}.txt")) for n in range(20)]
    outcomes = sorted(call.result(30).outcome for call in calls)
    assert outcomes == ["done"] * 15 + ["pending"] * 5


def test_a_grant_for_good_outlasts_a_restart_and_ends_when_revoked(office, desk, clock):
    grant(desk, office.file("a.txt"), "--always")
    desk.stop()
    clock.jump(400 * DAY)
    desk = office.desktop()
    desk.done("delete_file", path=office.file("b.txt"))
    (row,) = listed("grants", "list")
    assert (row["tool"], row["covers"]) == ("delete_file", f"delete in {office.folder}")
    run("grants", "revoke", row["id"])
    desk.held("delete_file", path=office.file("c.txt"))
    run("grants", "revoke", row["id"], code=1)


def test_a_grant_stays_within_its_folder_tool_user_and_deployment(office, desk):
    grant(desk, office.file("old/a.txt"), "--always")
    desk.done("delete_file", path=office.file("old/deeper/a.txt"))
    desk.held("delete_file", path=office.file("older/a.txt"))
    desk.held("delete_file", path=office.folder / "old" / ".." / office.file("a.txt").name)
    inside = office.file("old/b.txt")
    desk.held("write_file", path=inside, content="Unread.")
    desk.with_token(issue("assistant", "--user", "kari")).held("delete_file", path=inside)
    office.desktop("full").held("delete_file", path=inside)


def test_a_grant_can_be_widened_only_to_a_folder_above(office, desk):
    held = desk.held("delete_file", path=office.file("old/one/a.txt"))
    run("approve", held, "--yes", "--always", "--folder", office.folder / "other", code=1)
    run("approve", held, "--yes", "--folder", office.folder, code=2)
    run("approve", held, "--yes", "--for", "0", code=1)
    run("approve", held, "--yes", "--always", "--folder", office.folder / "old")
    desk.done("delete_file", path=office.file("old/two/a.txt"))


def test_a_grant_answers_only_the_rule_that_asked(office, desk):
    grant(desk, office.file("a.txt"), "--calls", 5)
    held = desk.held("delete_file", path=office.file(".github/workflows/ci.yml"))
    assert "runs-code" in [question["rule"] for question in shown(held)["questions"]]
    assert listed("grants", "list")[0]["calls_left"] == 5


@pytest.mark.parametrize("terms", [{"approvers": ["counsel"]}, {"in_host": False}])
def test_a_grant_does_not_reach_calls_on_which_fewer_people_may_decide(office, terms):
    desk = office.desktop(
        office.policy("desktop", rules={"law": {"paths": ["**/law/**"], **terms}})
    )
    earlier = desk.held("delete_file", path=office.file("law/a.txt"))
    grant(desk, office.file("a.txt"), "--always")
    assert shown(earlier)["state"] == "held"
    desk.held("delete_file", path=office.file("law/b.txt"))
    desk.done("delete_file", path=office.file("other/b.txt"))


def test_a_grant_for_a_recipient_covers_no_other(office, clock):
    desk = office.shop()
    held = desk.held("send_email", to="ann@example.com", **NOTE)
    run("approve", held, "--yes", "--always", "--folder", office.folder, code=1)
    desk.approved(held, "--always")
    clock.jump(DAY)  # Past the hours for which the approval itself vouches.
    later = desk.staged("send_email", to="ann@example.com", **NOTE)
    desk.held("send_email", to="bob@example.com", **NOTE)
    clock.jump(6 * MINUTE)
    assert desk.settled(later).outcome == "done"


def test_a_grant_for_a_host_covers_no_other(office, desk):
    held = [
        desk.held("fetch_url", url=url)
        for url in ("https://a.invalid/1", "https://a.invalid/2", "https://b.invalid/1")
    ]
    desk.stop()  # So that nothing is fetched.
    run("approve", held[0], "--yes", "--for", "1h")
    assert [shown(it)["approver"] for it in held] == [os_user(), os_user(), None]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("delete_customer_record", {}),
        ("revoke_user_access", {}),
        ("send_bulk_email", NOTE),
        ("process_refund", {"order_id": "1003", "amount": "100.01"}),
    ],
)
def test_the_high_risk_actions_are_neither_granted_nor_allowed_by_a_rule(office, tool, arguments):
    allow = {"tools": [tool], "verdict": "allow"}
    desk = office.shop("admin", policy=office.policy("support", rules={"lax": allow}))
    held = desk.held(tool, **arguments)
    for options in (["--always"], ["--for", "1h"], ["--calls", "2"]):
        assert "Approve it alone" in run("approve", held, "--yes", *options, code=1).output
    assert (shown(held)["state"], shown(held)["grant_covers"]) == ("held", None)
    assert listed("grants", "list") == []
