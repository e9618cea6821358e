import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from tests.files.desk import CONTEXT, Desk, fill, picture

PATHS = st.sampled_from(["t", "crlf", "bin", "link", "empty", "d", "d/u", "n", "n/e/w", "d/n"])
CHANGES = st.one_of(
    st.tuples(
        st.just("write_file"), st.fixed_dictionaries({"path": PATHS, "content": st.text("aø\n")})
    ),
    st.tuples(
        st.just("edit_file"),
        st.fixed_dictionaries(
            {"path": PATHS, "edits": st.just([{"oldText": "x", "newText": "y\nx"}])}
        ),
    ),
    st.tuples(st.just("move_file"), st.fixed_dictionaries({"source": PATHS, "destination": PATHS})),
    st.tuples(
        st.sampled_from(["delete_file", "create_directory"]), st.fixed_dictionaries({"path": PATHS})
    ),
)
EACH = [
    ("write_file", {"path": "t", "content": "new"}, "t"),
    ("write_file", {"path": "n/new", "content": "new"}, "n/new"),
    ("edit_file", {"path": "t", "edits": [{"oldText": "x", "newText": "y"}]}, "t"),
    ("delete_file", {"path": "t"}, "t"),
    ("move_file", {"source": "t", "destination": "u"}, "t"),
    ("move_file", {"source": "t", "destination": "u"}, "u"),
    ("create_directory", {"path": "n"}, "n/later"),
]


@given(st.lists(CHANGES, min_size=3, max_size=12))
async def test_any_changes_undone_restore_the_tree(changes):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        fill(
            root,
            {"t": "x", "crlf": b"\xc5\r\nx\r\n", "bin": b"\0\xff", "d/u": "x".encode("utf-16")},
        )
        (root / "bin").chmod(0o750)
        (root / "empty").mkdir(0o700)
        (root / "link").symlink_to("d/u")
        desk, pictures = Desk(root), []
        for name, values in changes:
            before = picture(root)
            with suppress(InvalidError, FailedError):
                await desk.call(name, **values)
                pictures.append(before)
                continue
            assert picture(root) == before
        later = Desk(root)
        for change, before in reversed(list(zip(desk.done, pictures, strict=True))):
            for _ in range(2):  # A crash may make it run again.
                await later.undo(change)
                assert picture(root) == before


@pytest.mark.parametrize(("name", "values", "touched"), EACH)
async def test_undo_names_a_later_change_and_keeps_it(root, desk, name, values, touched):
    fill(root, {"t": "x"})
    await desk.call(name, **values)
    fill(root, {touched: "someone else's"})
    before = picture(root)
    with pytest.raises(FailedError, match="left alone") as refusal:
        await desk.undo()
    assert Path(touched).name in str(refusal.value).replace(str(root), "") + refusal.value.quoted
    assert picture(root) == before


@pytest.mark.parametrize(("name", "values", "touched"), EACH[:5])
async def test_after_a_crash_the_disk_tells_what_happened(root, desk, name, values, touched):
    fill(root, {"t": "x"})
    tool, plan = desk.tools[name], await desk.plan(name, **values)
    assert await tool.reconcile(plan.receipt, CONTEXT) is False
    await desk.apply(name, plan)
    assert await tool.reconcile(plan.receipt, CONTEXT) is True
    fill(root, {touched: "someone else's"})
    assert await tool.reconcile(plan.receipt, CONTEXT) is None


async def test_a_created_folder_that_others_now_use_stays(root, desk):
    await desk.write("n/mine", "x")
    fill(root, {"n/theirs": "y"})
    await desk.undo()
    assert os.listdir(root / "n") == ["theirs"]


async def test_undo_is_confined_again(root, desk):
    fill(root, {"sub/t": "x", "../outside/other": ""})
    await desk.call("delete_file", path="sub/t")
    with pytest.raises(DeniedError):
        await Desk(root.parent / "outside").undo(desk.done[0])
    (root / "sub").rmdir()
    (root / "sub").symlink_to(root.parent / "outside")
    with pytest.raises((DeniedError, FailedError)):
        await desk.undo()
    assert os.listdir(root.parent / "outside") == ["other"]


async def test_a_damaged_snapshot_or_receipt_is_not_used(root, desk):
    fill(root, {"t": "old"})
    await desk.write("t", "new")
    name, receipt, snapshots = desk.done[0]
    for change in (
        (name, receipt, {"before": b"olf"}),
        (name, receipt | {"version": 2}, snapshots),
    ):
        with pytest.raises(FailedError, match="damaged"):
            await desk.undo(change)
    assert (root / "t").read_text() == "new"


async def test_undo_restores_the_modification_time(root, desk):
    fill(root, {"t": "old"})
    os.utime(root / "t", (1e9, 1e9))
    await desk.edit("t", "old", "new")
    await desk.undo()
    await desk.call("delete_file", path="t")
    await desk.undo()
    assert (root / "t").stat().st_mtime == 1e9
