"""Taking calls back from the command line."""

import os
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from portvakt.actions import erasure
from portvakt.state import State
from portvakt_policies.errors import UnavailableError
from portvakt_tools.customers import sample
from portvakt_tools.customers.updating import UpdateProfile
from tests.actions.desk import (
    DAY,
    MINUTE,
    NOTE,
    in_the_shop,
    issue,
    records,
    refunds,
    run,
    shown,
)

PHONE = "SELECT phone FROM customers WHERE id = 1"
OLD_PHONE = [("+1 202 555 0101",)]


def tree(folder):
    return {
        path.relative_to(folder): (
            path.read_bytes() if path.is_file() else None,
            path.stat().st_mode,
        )
        for path in folder.rglob("*")
    }


def test_overwriting_an_unread_file_asks_and_undo_restores_its_bytes(office):
    before = b"\xef\xbb\xbfPORT=80\r\nNAME=bl\xc3\xa5"
    desk, path = office.desktop(), office.file(".env", before)
    held = desk.held("write_file", path=path, content="PORT=1\n")
    assert path.read_bytes() == before
    assert desk.approved(held).outcome == "done"
    desk.stop()
    assert "--yes" in run("undo", held, code=1).output
    assert path.read_bytes() != before
    run("undo", held, "--yes")
    assert path.read_bytes() == before
    assert records(held)[-1][:2] == ("undo", "undone")
    assert "undone already" in run("undo", held, "--yes", code=1).stdout


def test_undo_leaves_a_later_change_by_someone_else_and_names_it(office):
    desk, path = office.desktop(), office.folder / "a.txt"
    first = desk.done("write_file", path=path, content="Mine.")
    other = desk.with_token(issue("assistant"))
    later = other.done("edit_file", path=path, edits=[{"oldText": "Mine", "newText": "Theirs"}])
    refusal = run("undo", first, "--yes", code=1).output
    assert str(path) in refusal and f"Call {later} (edit_file" in refusal
    assert records(first)[-1][2]["decision"] == "undo failed"

    path.write_text("By hand.")
    assert "a.txt was changed at" in run("undo", later, "--yes", code=1).output
    assert path.read_text() == "By hand."


def test_undo_since_a_read_previews_then_takes_back_only_what_that_session_did_after(office):
    desk, doomed, spared = office.desktop(), office.file("a.txt"), office.file("b.txt")
    desk.done("write_file", path=office.folder / "earlier.txt", content="Stays.")
    read = desk.done("read_text_file", path=doomed)
    desk.with_token(issue("assistant")).done("create_directory", path=office.folder / "theirs")
    before = tree(office.folder)
    desk.done("write_file", path=doomed, content="Changed.")
    desk.done("move_file", source=doomed, destination=office.folder / "new/moved.txt")
    desk.approved(desk.held("delete_file", path=office.folder / "new/moved.txt"))
    waiting = desk.held("delete_file", path=spared)
    changed = tree(office.folder)

    preview = run("undo", "--since", read, code=1).stdout.splitlines()
    starts = ["Cancel: Delete", "Undo: Delete", "Undo: Move", "Undo: Overwrite"]
    assert [" ".join(line.split()[:2]) for line in preview] == starts
    assert tree(office.folder) == changed
    run("undo", "--since", read, "--yes")
    assert (tree(office.folder), shown(waiting)["state"]) == (before, "cancelled")
    assert "Nothing has changed" in run("undo", "--since", read, "--yes").stdout
    assert "--since" in run("undo", read, "--yes", code=1).output


def test_undo_since_goes_on_past_a_file_that_someone_has_changed(office):
    desk = office.desktop()
    calls = [desk.done("write_file", path=office.folder / name, content="x") for name in "abc"]
    (office.folder / "b").write_text("By hand.")
    assert calls[1] in run("undo", "--since", calls[0], "--yes", code=1).stderr
    assert os.listdir(office.folder) == ["b"]


def test_undo_since_asking_about_an_old_call_does_not_reach_back_to_it(office):
    desk, path = office.desktop(), office.file("a.txt")
    held = desk.held("delete_file", path=path)
    desk.approved(held)
    repeat = desk.done("delete_file", path=path)
    asking = desk.done("check_approval", id=held)
    run("undo", "--since", asking, "--yes")
    assert not path.exists()
    run("undo", "--since", repeat, "--yes")
    assert path.exists()


def test_undo_since_lists_what_cannot_be_taken_back(office, clock):
    desk = office.shop()
    start = desk.done("get_order_history")
    sent = desk.staged("send_notification", **NOTE)
    clock.jump(6 * MINUTE)
    desk.settled(sent)
    desk.done("update_customer_profile", phone="+1 202 555 0199")
    desk.staged("process_refund", order_id=1003, amount=5)
    lines = run("undo", "--since", start, "--yes").stdout.splitlines()
    assert [sent in line for line in lines if line.startswith("Cannot take back")] == [True]
    clock.jump(6 * MINUTE)
    desk.catch_up()
    assert (in_the_shop(PHONE), refunds(1003)) == (OLD_PHONE, [])


def test_a_customer_change_is_undone_in_its_own_database_whatever_the_terminal_names(
    office, monkeypatch
):
    used, other = office.root / "used.sqlite", office.root / "other.sqlite"
    for path in (used, other):
        sample.create(path)
    named = office.shop("admin", env={"PORTVAKT_CUSTOMERS_URL": f"sqlite:///{used}"})
    update = named.done("update_customer_profile", phone="+1 202 555 0199")
    deletion = named.held("delete_customer_record")
    named.approved(deletion)
    in_sample = office.shop().done("update_customer_profile", phone="+1 202 555 0199")
    in_the_shop("UPDATE customers SET phone = '+1 202 555 0199'", other)
    office.close()

    run("undo", deletion, "--yes")
    assert in_the_shop("SELECT * FROM tombstones", used) == []
    monkeypatch.setenv("PORTVAKT_CUSTOMERS_URL", f"sqlite:///{other}")
    run("undo", update, "--yes")
    run("undo", in_sample, "--yes")
    assert in_the_shop(PHONE, used) == in_the_shop(PHONE) == OLD_PHONE != in_the_shop(PHONE, other)


def test_undo_finds_its_database_though_the_policy_now_names_another(office):
    used, other = office.root / "used.sqlite", office.root / "other.sqlite"
    for path in (used, other):
        sample.create(path)
    desk = office.desktop(office.policy("full", customers={"url": f"sqlite:///{used}"}))
    write = desk.done("write_file", path=office.folder / "a.txt", content="x")
    update = desk.session("billing", 1).done("update_customer_profile", phone="+1 202 555 0199")
    desk.stop()
    in_the_shop("UPDATE customers SET phone = '+1 202 555 0199'", other)
    office.policy("full", customers={"url": f"sqlite:///{other}"})
    run("undo", write, "--yes")
    run("undo", update, "--yes")
    assert os.listdir(office.folder) == []
    assert in_the_shop(PHONE, used) == OLD_PHONE != in_the_shop(PHONE, other)


def test_a_snapshot_is_kept_for_thirty_days(office, clock):
    desk = office.desktop()
    paths = [office.file(name) for name in "ab"]
    edit = [{"oldText": "Some", "newText": "Other"}]
    calls = [desk.done("edit_file", path=path, edits=edit) for path in paths]
    desk.stop()
    for days, call, code in ((29.9, calls[0], 0), (0.2, calls[1], 1)):
        clock.jump(days * DAY)
        with State() as state:
            state.change(erasure.prune)
        run("undo", call, "--yes", code=code)
    assert [path.read_text() for path in paths] == ["Some text.\n", "Other text.\n"]


NAMES = st.sampled_from(["a.txt", "b.bin", "d", "d/c.txt", "d/e", "d/e/f.txt", "new/a.txt", "new"])
TEXTS = st.sampled_from(["", "one\n", "one\r\ntwo", "blåbær\n"])
CHANGES = st.one_of(
    st.tuples(st.just("write_file"), NAMES, TEXTS),
    st.tuples(st.just("edit_file"), NAMES, TEXTS),
    st.tuples(st.just("move_file"), NAMES, NAMES),
    st.tuples(st.just("delete_file"), NAMES, st.none()),
    st.tuples(st.just("create_directory"), NAMES, st.none()),
)


def arguments_for(folder, tool, name, more):
    if tool == "move_file":
        return {"source": folder / name, "destination": folder / more}
    extra = {
        "write_file": {"content": more},
        "edit_file": {"edits": [{"oldText": "one", "newText": more}]},
    }
    return {"path": folder / name} | extra.get(tool, {})


def test_any_sequence_of_changes_undone_restores_the_tree(office):
    desk = office.desktop()
    made = []

    @settings(max_examples=40)
    @given(st.lists(st.tuples(CHANGES, st.booleans()), min_size=4, max_size=12))
    def check(steps):
        folder = Path(tempfile.mkdtemp(dir=office.folder))
        (folder / "d/e").mkdir(parents=True, mode=0o750)
        (folder / "a.txt").write_bytes(b"\xef\xbb\xbfone\r\n")
        (folder / "b.bin").write_bytes(bytes(range(256)))
        (folder / "d/c.txt").write_bytes("one smørbrød på fjellet".encode("cp1252"))
        (folder / "d/c.txt").chmod(0o640)
        before = tree(folder)
        session = desk.with_token(issue("assistant"))
        start = session.done("list_directory", path=folder)
        late = []
        for (tool, *rest), at_once in steps:
            reply = session.call(tool, **arguments_for(folder, tool, *rest))
            if reply.outcome == "pending" and reply.approval not in late:
                late.append(reply.approval)
            while late and at_once:
                reply = session.approved(late.pop())
            made.append(reply.outcome)
        run("undo", "--since", start, "--yes")
        assert tree(folder) == before

    check()
    assert made.count("done") > 80


def test_undo_names_the_variable_to_set_if_it_cannot_reach_the_database(office, monkeypatch):
    async def refused(*arguments):
        raise UnavailableError("The customer database cannot be reached.")

    sample.create(path := office.root / "used.sqlite")
    desk = office.shop(env={"PORTVAKT_CUSTOMERS_URL": f"sqlite:///{path}"})
    update = desk.done("update_customer_profile", phone="+1 202 555 0199")
    with monkeypatch.context() as patch:
        patch.setattr(UpdateProfile, "undo", refused)
        assert "set PORTVAKT_CUSTOMERS_URL" in run("undo", update, "--yes", code=1).output
    run("undo", update, "--yes")
    assert in_the_shop(PHONE, path) == OLD_PHONE
