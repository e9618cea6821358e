import ntpath
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portvakt_policies.errors import DeniedError, PortvaktError
from portvakt_tools.files.places import as_prefix, is_plain_windows_path
from tests.files.desk import Desk, fill, picture

EDITS = [{"oldText": "private", "newText": "changed"}]


def calls(path):
    looks = "read_text_file read_media_file list_directory list_directory_with_sizes directory_tree"
    return [
        *((name, {"path": path}) for name in looks.split()),
        ("get_file_info", {"path": path}),
        ("read_multiple_files", {"paths": [path]}),
        ("search_files", {"path": path, "pattern": "**"}),
        ("search_text", {"path": path, "pattern": "priv"}),
        ("edit_file", {"path": path, "edits": EDITS}),
        ("write_file", {"path": path, "content": "changed"}),
        ("create_directory", {"path": path}),
        ("move_file", {"source": "t", "destination": path}),
        ("move_file", {"source": path, "destination": "moved"}),
        ("delete_file", {"path": path}),
    ]


@pytest.mark.parametrize(
    "path",
    [
        "../a-old/x",
        "{top}/a-old/x",
        "out/x",
        "out/new",
        "no/../../a-old/x",
        "~/x",
        "state/key",
        "STATE/key",
    ],
)
async def test_no_tool_reaches_outside_or_into_protected_files(root, monkeypatch, path):
    fill(root, {"t": "", "../a-old/x": "private", "state/key": "private"})
    (root / "out").symlink_to(root.parent / "a-old")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(root.parent / "a-old"))
    desk = Desk(root, protected=(root / "state",))
    for name, values in calls(path.format(top=root.parent)):
        with pytest.raises(DeniedError, match="Access denied"):
            await desk.call(name, **values)


async def test_a_link_to_a_missing_file_outside_is_not_written_through(root, desk):
    (root / "out").symlink_to(root.parent / "new")
    with pytest.raises(DeniedError, match="symlink target outside allowed directories"):
        await desk.write("out", "x")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *calls("sub/x")[:2],
        *calls("sub")[2:5],
        *calls("sub/x")[9:11],
        *calls("sub/new")[11:13],
        *calls("sub/x")[13:],
    ],
)
async def test_a_folder_swapped_for_a_link_after_the_check_is_caught(root, desk, name, values):
    fill(root, {"t": "", "sub/x": "private", "../outside/x": "private"})
    plan = await desk.plan(name, **values)
    shutil.rmtree(root / "sub")
    (root / "sub").symlink_to(root.parent / "outside")
    before = picture(root.parent)
    with pytest.raises(PortvaktError):
        await desk.apply(name, plan)
    assert picture(root.parent) == before


STEPS = st.sampled_from(
    ["..", ".", "", "a", "a-old", "sub", "up", "out", "gone", "loop", "t", "x", "state"]
)


@given(st.lists(st.lists(STEPS, min_size=1, max_size=5).map("/".join), min_size=1, max_size=3))
async def test_no_path_reads_or_changes_anything_outside(paths):
    with tempfile.TemporaryDirectory() as temporary:
        # Deep enough that even a fault could climb no higher than the temporary folder.
        top = Path(temporary).resolve().joinpath(*"12345678")
        root = top / "a"
        fill(top, {"a/t": "", "a/sub/t": "", "a-old/x": "private", "a/state/x": "private"})
        links = {"up": "..", "out": "../a-old/x", "gone": "../a-old/new", "loop": "loop"}
        for name, target in links.items():
            (root / name).symlink_to(target)
            (root / "sub" / name).symlink_to(f"../{target}")

        def guarded():
            return picture(root / "state"), picture(top / "a-old"), sorted(os.listdir(top))

        before, desk = guarded(), Desk(root, protected=(root / "state",))
        for path in paths:
            for name, values in calls(f"{root}/{path}"):
                with suppress(PortvaktError):
                    result = await desk.call(name, **values)
                    assert "private" not in result.text
                    assert "cHJpdmF0" not in str(result.blocks)
        assert guarded() == before


async def test_walks_leave_out_protected_and_hidden_files(root):
    fill(root, {"state/key": "word", "hr/pay": "word", "open": "word"})
    (root / "link").symlink_to("hr/pay")
    rules = {"hr": {"verdict": "deny", "paths": ["hr/**"]}}
    desk = Desk(root, protected=(root / "state",), policy={"agents": {"x": {}}, "rules": rules})
    shown = [
        await desk.text("directory_tree", path="."),
        await desk.text("search_files", path=".", pattern="**"),
        await desk.text("search_text", path=".", pattern="word"),
        await desk.text("read_multiple_files", paths=["open", "link"]),
    ]
    for text in (text.replace(str(root), "") for text in shown):
        assert "open" in text
        assert text.count("word") <= 1
        assert "state" not in text
        assert "pay" not in text


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("holds-state", "elsewhere"),
        ("plain", "will-hold-policy"),
        ("holds-hidden", "elsewhere"),
        ("holds-key", "elsewhere"),
        (".aws", "aws"),
        ("plain", ".ssh"),
        (".", "elsewhere"),
        ("plain", "unplugged"),
    ],
)
async def test_a_move_takes_nothing_past_its_guard(root, source, destination):
    names = ["holds-state/state/x", "holds-hidden/hr/x", "holds-key/id_rsa", ".aws/credentials"]
    fill(root, dict.fromkeys([*names, "plain/x"], "x"))
    desk = Desk(
        root,
        root / "unplugged",
        protected=(root / "holds-state/state", root / "will-hold-policy/policy.toml"),
        policy={"agents": {"x": {}}, "rules": {"hr": {"verdict": "deny", "paths": ["hr/**"]}}},
    )
    with pytest.raises(DeniedError):
        await desk.call("move_file", source=source, destination=destination)


async def test_rules_on_writing_see_what_a_moved_folder_holds(root):
    fill(root, {"app/uv.lock": "", "app/other": ""})
    rule = {"verdict": "deny", "paths": ["*.lock"], "tools": ["write_file", "move_file"]}
    desk = Desk(root, policy={"agents": {"x": {}}, "rules": {"locks": rule}})
    plan = await desk.plan("move_file", source="app", destination="old")
    assert plan.facts.paths == tuple(str(root / name) for name in ("app", "old", "app/uv.lock"))


async def test_a_missing_folder_is_named_and_works_once_it_is_back(root):
    fill(root, {"t": "here"})
    drive = root.parent / "drive"
    desk = Desk(drive, root)
    listed = await desk.call("list_allowed_directories")
    assert listed.text == f"Allowed directories:\n{root}"
    assert str(drive) in listed.note
    assert await desk.read("t") == "here"
    with pytest.raises(DeniedError):
        await desk.write(drive / "t", "lost")
    fill(drive, {"u": "back"})
    assert await desk.read(drive / "u") == "back"


async def test_a_linked_folder_works_under_both_names(root):
    fill(root, {"t": "text"})
    link = root.parent / "lnk"
    link.symlink_to(root)
    desk = Desk(link)
    assert [await desk.read(link / "t"), await desk.read(root / "t")] == ["text", "text"]


async def test_relative_paths_ignore_the_working_directory(root, monkeypatch):
    fill(root.parent, {"a/t": "first", "b/t": "second", "b/only": "only", "t": "working"})
    monkeypatch.chdir(root.parent)
    desk = Desk(root, root.parent / "b")
    assert [await desk.read("t"), await desk.read("only")] == ["first", "only"]


async def test_without_a_folder_the_tools_say_how_to_add_one():
    desk = Desk()
    assert "portvakt serve FOLDER" in (await desk.call("list_allowed_directories")).note
    for name, values in calls("t"):
        with pytest.raises(DeniedError, match="portvakt serve FOLDER"):
            await desk.call(name, **values)


@pytest.mark.parametrize(
    ("folder", "path", "inside"),
    [
        ("G:\\a", "g:\\A\\x", True),
        ("G:\\", "g:/x", True),
        ("G:\\a", "G:\\a-old\\x", False),
        ("\\\\srv\\share\\", "\\\\SRV\\share\\k\\x", True),
        ("\\\\srv\\share", "\\\\srv\\share2\\x", False),
    ],
)
def test_windows_containment(folder, path, inside):
    assert as_prefix(path, ntpath).startswith(as_prefix(folder, ntpath)) is inside


@pytest.mark.parametrize(
    ("path", "plain"),
    [
        ("y:\\k\\console.txt", True),
        ("\\\\SRV\\share\\k\\x", True),
        ("\\\\stranger\\share\\x", False),
        ("\\\\.\\pipe\\x", False),
        ("Y:\\k\\x:stream", False),
        ("Y:\\k\\nul.txt", False),
        ("Y:\\k\\.git.\\config", False),
    ],
)
def test_windows_devices_streams_and_strange_shares_are_not_even_resolved(path, plain):
    assert is_plain_windows_path(path, ["Y:\\k", "\\\\srv\\share\\k\\"]) is plain
