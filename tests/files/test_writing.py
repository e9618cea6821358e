import codecs
import errno
import os
import re
import sys

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from portvakt_policies.errors import FailedError, InvalidError
from portvakt_policies.vocabulary import Effect
from portvakt_tools.files.diffs import unified
from portvakt_tools.files.edits import replace_once
from tests.files.desk import fill, picture


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "b", "B", b"a\r\nB\r\nc\r\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\nc", "c", "c\nd", b"a\r\nb\r\nc\r\nd"),
        (b"a\nb\r\nc\nd", "a\nb\nc\nd", "A\nb\nc\nD", b"A\nb\r\nc\nD"),
        (b"a\nb\n", "a\r\nb", "a\r\nx\r\nb", b"a\nx\nb\n"),
        (b"a\rb\rc\r", "b\nc", "x\ny", b"a\rx\ry\r"),
        (b"a\r\nb\n", "a\r\n", "a\n", b"a\nb\n"),
        (b"p: X", "X", r"$$100 $& \1 \g<0>", rb"p: $$100 $& \1 \g<0>"),
        (b"\xc5lesund\nx=1\n", "x=1", "x=2", b"\xc5lesund\nx=2\n"),
        (b"\xc5lesund\nx=1\n", "x=1", "Bodø", b"\xc5lesund\nBod\xf8\n"),
        ("æ\n".encode() + b"\xff\nx=1", "x=1", "x=2", "æ\n".encode() + b"\xff\nx=2"),
        (codecs.BOM_UTF8 + b"a\n", "a", "b", codecs.BOM_UTF8 + b"b\n"),
        ("a\r\nb".encode("utf-16"), "b", "ø", "a\r\nø".encode("utf-16")),
        (b"\xfe\xff\0a", "a", "b", b"\xfe\xff\0b"),
        (
            b"if a:\n    b  \n    c\n",
            "b\nc",
            "b\nif c:\n    d",
            b"if a:\n    b\n    if c:\n        d\n",
        ),
        (b"\tif a:\r\n\t\tb\r\n", "if a:\n  b\n", "if z:\n  y\n", b"\tif z:\r\n\t\ty\r\n"),
        (b"", "", "first", b"first"),
        ("pa\u030a x".encode(), "på x", "på y", "pa\u030a y".encode()),
    ],
)
async def test_an_edit_changes_only_its_passage(root, desk, before, old, new, after):
    fill(root, {"t": before})
    await desk.edit("t", old, new)
    assert (root / "t").read_bytes() == after


@given(st.lists(st.sampled_from(["a", "b", " ", "\n", "\r\n"])), st.data())
def test_any_edit_keeps_what_is_around_it(pieces, data):
    start = data.draw(st.integers(0, len(pieces)))
    end = data.draw(st.integers(start, len(pieces)))
    head, old, tail = ("".join(p) for p in (pieces[:start], pieces[start:end], pieces[end:]))
    new = data.draw(st.text("ab\n"))
    edited = replace_once(f"{head}<{old}>{tail}", f"<{old}>".replace("\r", ""), new, "edit")
    assert edited.startswith(head)
    assert edited.endswith(tail)
    assert edited.replace("\r\n", "\n") == (head + new + tail).replace("\r\n", "\n")


@pytest.mark.parametrize(
    ("text", "old", "message"),
    [
        ("x=1\nx=1\n", "x=1", "lines 1, 2"),
        ("a\n  b\nc\na\n\tb\n", "a\nb", "lines 1, 4"),
        ("aaa", "aa", "more than once"),
        ("text", "", "is empty"),
    ],
)
async def test_an_ambiguous_edit_changes_nothing(root, desk, text, old, message):
    fill(root, {"t": text})
    with pytest.raises(InvalidError, match=message):
        await desk.edit("t", old, "x=2")
    assert (root / "t").read_bytes() == text.encode()


async def test_a_failed_match_quotes_the_nearest_lines_and_undoes_earlier_edits(root, desk):
    text = "first\n" + "filler\n" * 500 + "total  =  price * 2\n" + "filler\n" * 500
    fill(root, {"t": text})
    edits = [{"oldText": old, "newText": "x"} for old in ("first", "total = price * 2")]
    with pytest.raises(InvalidError, match="edit 2 of 2") as refusal:
        await desk.call("edit_file", path="t", edits=edits)
    assert "502: total  =  price * 2" in refusal.value.quoted
    assert "price" not in str(refusal.value)
    assert (root / "t").read_bytes() == text.encode()


async def test_a_dry_run_only_reads(root, desk):
    fill(root, {"CLAUDE.md": "```\na\n"})
    edits = [{"oldText": "a", "newText": "b"}]
    plan = await desk.plan("edit_file", path="CLAUDE.md", edits=edits, dryRun=True)
    result = await desk.apply("edit_file", plan)
    assert (plan.facts.effect, plan.facts.concerns, result.seen) == (Effect.READ, (), ())
    assert result.text.endswith("@@ -1,2 +1,2 @@\n ```\n-a\n+b\n````\n")
    assert (root / "CLAUDE.md").read_bytes() == b"```\na\n"


@pytest.mark.parametrize(
    ("before", "options", "after"),
    [
        (b"x\r\n", {}, "ø\r\nb\r\n".encode()),
        (b"x\r\n", {"lineEndings": "lf"}, "ø\nb\n".encode()),
        (b"x\r\ny\n", {}, "ø\nb\n".encode()),
        ("x\n".encode("utf-8-sig"), {}, "ø\nb\n".encode("utf-8-sig")),
        ("x\r\n".encode("utf-16"), {}, "ø\r\nb\r\n".encode("utf-16")),
        (b"\xc5lesund\n", {}, b"\xf8\nb\n"),
        (b"\xc5lesund\n", {"encoding": "utf-8"}, "ø\nb\n".encode()),
    ],
)
async def test_a_rewritten_file_keeps_its_form(root, desk, before, options, after):
    fill(root, {"t": before})
    await desk.write("t", "ø\nb\n", **options)
    assert (root / "t").read_bytes() == after


async def test_a_character_that_the_encoding_lacks_is_refused(root, desk):
    fill(root, {"t": b"\xc5lesund\nx=1\n"})
    with pytest.raises(InvalidError, match=r"U\+1F605"):
        await desk.edit("t", "x=1", "😅")


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n", b"%PDF-1.7\n", b"PK\x03\x04", b"a" * 99_999 + b"\0"], ids=range(4)
)
async def test_text_is_never_written_over_a_binary_file(root, desk, data):
    fill(root, {"t.txt": data})
    with pytest.raises(InvalidError, match="binary"):
        await desk.write("t.txt", "x")
    with pytest.raises(InvalidError, match="binary"):
        await desk.edit("t.txt", "P", "x")


@pytest.mark.skipif(sys.platform == "win32", reason="no modes")
async def test_a_change_keeps_mode_and_owner_and_cuts_hard_links(root, desk):
    fill(root, {"h": "a"})
    if os.getuid() == 0:
        os.chown(root / "h", 1234, 1234)
    (root / "h").chmod(0o755)
    os.link(root / "h", root.parent / "h2")
    await desk.edit("h", "a", "b")
    await desk.write("h", "c")
    new, old = (root / "h").stat(), (root.parent / "h2").stat()
    assert (new.st_mode & 0o777, new.st_uid, new.st_gid) == (0o755, old.st_uid, old.st_gid)
    assert (root.parent / "h2").read_text() == "a"


async def test_writing_through_a_link_keeps_the_link(root, desk):
    fill(root, {"t": "a"})
    (root / "link").symlink_to("t")
    await desk.edit("link", "a", "b")
    assert ((root / "link").is_symlink(), (root / "t").read_text()) == (True, "b")


async def test_missing_folders_are_created(root, desk):
    for _ in range(2):
        await desk.call("create_directory", path="x/y/z")
    await desk.write("q/r.txt", "Bäcker 😅")
    assert (root / "x/y/z").is_dir()
    assert (root / "q/r.txt").read_bytes() == "Bäcker 😅".encode()


async def test_a_move_never_replaces_anything(root, desk):
    fill(root, {"one": "1", "two": "2"})
    (root / "dangling").symlink_to("nowhere")
    for taken in ("two", "dangling", "one"):
        with pytest.raises(FailedError, match="Destination already exists"):
            await desk.call("move_file", source="one", destination=taken)
    plan = await desk.plan("move_file", source="one", destination="three")
    fill(root, {"three": "3"})
    with pytest.raises(FailedError):
        await desk.apply("move_file", plan)
    assert [(root / name).read_text() for name in ("one", "two", "three")] == ["1", "2", "3"]


@pytest.mark.parametrize("existed", [True, False])
async def test_a_save_between_plan_and_write_is_kept(root, desk, existed):
    fill(root, {"t": "old"} if existed else {})
    plan = await desk.plan("write_file", path="t", content="agent's")
    fill(root, {"t": "the user's"})
    with pytest.raises(FailedError):
        await desk.apply("write_file", plan)
    assert ((root / "t").read_text(), os.listdir(root)) == ("the user's", ["t"])


@pytest.mark.parametrize(("refusals", "left"), [(2, "b"), (99, "a")])
async def test_a_file_held_by_an_editor_is_retried_briefly(root, desk, monkeypatch, refusals, left):
    fill(root, {"t": "a"})
    tries, replace = iter(range(refusals)), os.replace

    def busy(*names, **folders):
        if next(tries, None) is not None:
            raise PermissionError(errno.EPERM, "Operation not permitted")
        replace(*names, **folders)

    monkeypatch.setattr(os, "replace", busy)
    try:
        await desk.write("t", "b")
    except FailedError as error:
        assert "open in another program" in str(error)
    assert ((root / "t").read_text(), os.listdir(root)) == (left, ["t"])


async def test_a_full_disk_leaves_no_trace(root, desk, monkeypatch):
    def full(fd):
        raise OSError(errno.ENOSPC, "No space left on device")

    fill(root, {"t": "a"})
    before = picture(root)
    monkeypatch.setattr(os, "fsync", full)
    for path in ("t", "new/folder/t"):
        with pytest.raises(FailedError, match="No space"):
            await desk.write(path, "b")
    assert picture(root) == before


async def test_a_preview_shows_changed_line_endings(root, desk):
    fill(root, {"t": "a\r\nb\r\n"})
    plan = await desk.plan("write_file", path="t", content="a\nb\n", lineEndings="lf")
    assert "-a␍\n-b␍\n+a\n+b\n" in await desk.tools["write_file"].preview(plan)


def patched(text, diff):
    lines, result, done = text.splitlines(keepends=True), [], 0
    body = diff.replace("\n\\ No newline at end of file\n", "\0\n")
    for line in body.splitlines(keepends=True)[2:]:
        line = line.replace("\0\n", "")
        if hunk := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            result, done = result + lines[done:start], start
            continue
        if line[0] != "+":
            assert lines[done] == line[1:]
            done += 1
        if line[0] != "-":
            result.append(line[1:])
    return "".join(result + lines[done:])


@given(
    st.lists(st.tuples(st.text("ab\n"), st.text("ab\n"), st.sampled_from([0, 3, 3000])), max_size=3)
)
def test_a_diff_turns_the_old_text_into_the_new(parts):
    old, new = ("".join(part[side] + "ab\n" * part[2] for part in parts) for side in (0, 1))
    assume(old != new)
    assert patched(old, unified("t", old, new)) == new


def test_a_diff_of_a_large_repetitive_file_shows_only_the_changes():
    middle = "same\nlines\n" * 100_000
    assert len(unified("t", f"a\n{middle}b\n", f"A\n{middle}B\n").splitlines()) == 14
