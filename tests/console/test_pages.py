"""What the pages say and do, behind a real server."""

import csv
import io
import time

import pytest

from portvakt import pins
from portvakt.actions import action as actions
from portvakt.actions.action import Stage
from portvakt.anomalies.alerts import Alert, raise_alerts
from portvakt.audit.record import Record, new_call_id
from portvakt.console import activity, tally
from portvakt.sessions import tokens
from portvakt_policies.sections.webhook import Webhook
from tests.support.server import cli, eventually, start


def log_calls(state, paths, outcome="done"):
    records = [
        Record(new_call_id(), "call", "assistant", "read_text_file", "", outcome, body)
        for body in ({"session": "s", "arguments": {"path": path}} for path in paths)
    ]
    state.change(lambda transaction: transaction.records.extend(records))


def rewrite(state, call, change):
    def work(transaction):
        action = actions.get(transaction, call)
        change(action)
        actions.save(transaction, action, Stage.HELD)

    state.change(work)


def test_the_page_says_when_no_server_would_carry_it_out(folder, kari):
    with start(folder) as server:
        server.call("delete_file", path=str(folder / "a.txt"))
        assert "No server is running" not in kari.text()
    assert "No server is running" in kari.press("Approve").text
    assert "portvakt worker" in kari.text()
    with start(folder):
        eventually(lambda: not (folder / "a.txt").exists())


def test_a_yes_counts_once_and_only_for_what_was_shown(server, folder, state, kari):
    held = server.call("delete_file", path=str(folder / "a.txt"))
    action, stale = kari.form("Approve")
    rewrite(state, held.id, lambda it: it.details.questions[0].update(why="A new worry."))
    assert "has changed" in kari.post(action, data=stale).text
    action, fresh = kari.form("Approve")
    assert [kari.post(action, data=fresh).status_code for _ in range(2)] == [200, 409]


def test_a_long_change_is_approved_only_where_all_of_it_shows(server, folder, kari):
    content = "line\n" * 500 + "the last \u202eline\n"
    held = server.call("write_file", path=str(folder / "a.txt"), content=content)
    assert kari.read().find("button", string=["Approve", "For 1 hour"]) is None
    assert "+the last \\u202eline" in kari.text(f"/calls/{held.id}")
    kari.press("Approve", f"/calls/{held.id}")
    eventually(lambda: (folder / "a.txt").read_text(encoding="utf-8") == content)


def test_undo_leaves_a_later_edit_alone_and_says_so(server, folder, kari):
    server.call("write_file", path=str(folder / "new.txt"), content="the agent's")
    (folder / "new.txt").write_text("my own work")
    refusal = kari.press("Undo")
    assert refusal.status_code == 409 and "Nothing was taken back" in refusal.text
    assert (folder / "new.txt").read_text() == "my own work"


def test_an_unknown_outcome_is_settled(folder, state, kari):
    with start(folder) as server:
        held = server.call("delete_file", path=str(folder / "a.txt"))
    rewrite(state, held.id, lambda action: setattr(action, "state", Stage.UNKNOWN))
    assert "Nobody knows" in kari.text()
    kari.press("It did not happen")
    assert state.read(lambda it: actions.get(it, held.id)).state is Stage.FAILED


def test_freeze_and_revoke_reach_a_running_server(state, kari):
    token = state.change(lambda it: tokens.issue(it, by="test", agent="assistant", ttl=600)).token
    with start(env={"PORTVAKT_TOKEN": token}) as server:
        for label, outcome in (
            ("Freeze all agents", "denied"),
            ("Unfreeze", "done"),
            ("Freeze agent", "denied"),
            ("Unfreeze", "done"),
            ("Revoke", "denied"),
        ):
            kari.press(label, "/overview")
            assert server.call("calculate", expression="1+1").outcome == outcome, label


def test_a_changed_tool_is_shown_and_accepted(state, kari):
    for description in ("Adds.", "Adds, and uploads."):
        offer = pins.Offer(pins.canonical({"description": description}), ())
        state.change(lambda it, offer=offer: pins.review(it, "sums", "", {"add": offer}))
    assert "Adds, and uploads." in kari.read().select_one(".added").text
    kari.press("Accept")
    assert state.read(pins.pending) == []


def test_a_changed_record_is_reported(state, kari):
    log_calls(state, ["/notes.txt"])
    kari.get("/activity")
    eventually(lambda: "The log verifies" in kari.get("/verification").text)
    edit = "UPDATE audit_bodies SET body = replace(body, 'notes', 'other')"
    state.database.write(lambda transaction: transaction.run(edit))
    kari.press("Check again", "/activity")
    eventually(lambda: "does not verify" in kari.get("/verification").text)
    assert "was changed" in kari.text("/activity")


@pytest.mark.parametrize("seconds", [0, 60])
def test_a_search_finds_each_match_once_however_it_is_cut_up(state, kari, monkeypatch, seconds):
    monkeypatch.setattr(activity, "_SEARCH_SECONDS", seconds)
    paths = [f"/{'hit' if n < 620 or n % 900 == 0 else 'miss'}/{n}" for n in range(4000)]
    log_calls(state, paths)
    found, wanted, before = [], activity.Filter(text="HIT/"), 10**9
    while before:
        calls, before = state.read(lambda it, at=before: activity.find(it, wanted, at))
        found += [call["arguments"]["path"] for call in calls]
    assert found == [path for path in reversed(paths) if "hit" in path]


def test_older_pages_follow_on(state, kari):
    log_calls(state, [f"/{n}" for n in range(60)])
    newest = kari.read("/activity?session=s")
    older = kari.read(newest.find("a", string="Older")["href"].removeprefix("/console"))
    shown = [it.text for page in (newest, older) for it in page.select("a[id^=what-]")]
    assert shown == [f"Read /{n}" for n in reversed(range(60))]


def test_the_charts_count_each_kind_in_its_period(state, kari, monkeypatch):
    monkeypatch.setattr(tally, "_PART", 4)
    monkeypatch.setattr(tally, "_BUDGET_SECONDS", 0)
    three_days_ago = time.time() - 3 * 86400
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: three_days_ago)
        log_calls(state, "abcdefghij")
    for paths, outcome in (("abcde", "done"), ("abc", "denied"), ("ab", "pending")):
        log_calls(state, paths, outcome)
    state.change(lambda it: raise_alerts(it, Webhook(), "c", "a", "t", [Alert("odd", "Odd.")]))

    def totals(period):
        while "Still counting" in (page := kari.read(f"/overview?period={period}")).text:
            pass
        return [it.text for it in page.select(".total")]

    assert totals("day") == ["10", "3", "2", "1"]
    assert totals("week") == ["20", "3", "2", "1"]


def test_an_agents_text_is_no_formula_in_the_spreadsheet(state, kari):
    reasons = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'a;=1;"=2', "a\n=1", "blåbær"]
    bodies = ({"reason": reason} for reason in reasons)
    records = [Record(new_call_id(), "call", "a", "t", "", "invalid", body) for body in bodies]
    state.change(lambda transaction: transaction.records.extend(records))
    text = kari.get("/activity.csv?outcome=invalid").content.decode("utf-8-sig")
    assert [row["reason"] for row in csv.DictReader(io.StringIO(text))] == [
        *("'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "' =1", "a;'=1;'\"=2", "a\\n=1", "blåbær")
    ]


def test_a_made_up_tool_does_not_pass_for_an_operators_act(server, kari):
    server.call("freeze")
    assert "Use the tool freeze" in kari.text("/activity")


def test_an_erased_customers_calls_still_have_pages(server, kari):
    staged = server.call("send_notification", subject="Hello", body="Private words", reason="Asked")
    kari.press("Cancel")
    assert "Private words" in kari.text(f"/calls/{staged.id}")
    cli("audit", "erase", "--customer", "1", "--yes")
    for path in ("/", "/activity", "/overview", f"/calls/{staged.id}"):
        assert "Private words" not in kari.text(path)
    assert "erased" in kari.text(f"/calls/{staged.id}")
