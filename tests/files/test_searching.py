import json
import os
import re
import sys
import threading

import anyio
import pytest

from portvakt_policies.errors import InvalidError
from portvakt_tools.files import system
from tests.files.desk import Desk, fill


async def pages(desk, name, **values):
    offset = 0
    while True:
        result = await desk.call(name, offset=offset, **values)
        yield result.text
        if not (following := re.search(r"offset=(\d+)", result.note)):
            return
        offset = int(following[1])


def leaves(tree, parent=""):
    for node in tree:
        if node["type"] == "file":
            yield parent + node["name"]
        yield from leaves(node.get("children", ()), f"{parent}{node['name']}/")


async def test_long_results_come_in_pages_that_leave_nothing_out(root):
    names = sorted(f"d{a}/e{b}/file{c}" for a in range(3) for b in range(3) for c in range(12))
    fill(root, dict.fromkeys(names, "word\n") | {f"flat/{n:03}": "" for n in range(200)})
    desk = Desk(root, page_characters=1000)
    trees = [
        text async for text in pages(desk, "directory_tree", path=".", excludePatterns=["flat"])
    ]
    assert [leaf for text in trees for leaf in leaves(json.loads(text))] == names
    assert max(map(len, trees)) <= 1000
    for name, values, lines in (
        ("search_files", {"path": ".", "pattern": "**/file*"}, [str(root / n) for n in names]),
        ("search_text", {"path": ".", "pattern": "word"}, [f"{root / n}:1: word" for n in names]),
        ("list_directory", {"path": "flat"}, [f"[FILE] {n:03}" for n in range(200)]),
    ):
        texts = [text async for text in pages(desk, name, **values)]
        assert len(texts) > 1
        assert "\n".join(texts).split("\n") == lines


async def test_a_very_deep_tree_is_cut_and_says_so(root, desk):
    fill(root, {"d/" * 120 + "t": ""})
    assert "nested too deeply" in await desk.text("search_files", path=".", pattern="**/t")
    assert "nested too deeply" in "".join(
        [t async for t in pages(desk, "directory_tree", path=".")]
    )


async def test_a_stalled_walk_gives_what_it_has_and_holds_nobody_up(root, monkeypatch):
    fill(root, {"a.md": "text", "cloud/b.md": ""})
    stalled, released, scan = threading.Event(), threading.Event(), system.scan

    def slow_drive(real):
        if real.endswith("cloud"):
            stalled.set()
            released.wait(30)
        return scan(real)

    monkeypatch.setattr(system, "scan", slow_drive)
    desk, answers = Desk(root, walk_time=0.5), []

    async def search():
        answers.append(await desk.call("search_files", path=".", pattern="**/*.md"))

    async with anyio.create_task_group() as group:
        group.start_soon(search)
        await anyio.to_thread.run_sync(stalled.wait, 30)
        answers.append(await desk.read("a.md"))
    released.set()
    assert [answers[0], answers[1].text] == ["text", str(root / "a.md")]
    assert "Time ran out" in answers[1].note


@pytest.mark.parametrize("pattern", ["*.md", "n.m"])
async def test_a_pattern_that_finds_nothing_suggests_one_that_does(root, desk, pattern):
    fill(root, {"x/y/n.md": ""})
    result = await desk.call("search_files", path=".", pattern=pattern)
    assert result.text == "No matches found"
    suggestion = re.search("`(.*)`", result.note)[1]
    assert await desk.text("search_files", path=".", pattern=suggestion) == str(root / "x/y/n.md")


@pytest.mark.timeout(20)
async def test_costly_patterns_are_answered_or_refused(root, desk):
    fill(root, {"a" * 100: "a" * 10_000})
    for name, values in (
        ("search_files", {"pattern": "**/" * 40 + "*a" * 40 + "b"}),
        ("search_text", {"pattern": "(a+)+b", "regex": True}),
    ):
        assert await desk.text(name, path=".", **values) == "No matches found"
    for pattern in ("{1..999999999}", "{a,b}" * 40):
        with pytest.raises(InvalidError, match="alternatives"):
            await desk.call("search_files", path=".", pattern=pattern)
    with pytest.raises(InvalidError, match="pattern"):
        await desk.call("search_text", path=".", pattern="(", regex=True)


async def test_text_is_found_however_it_was_saved(root, desk):
    line = "Vi møtes på ÅLESUND stasjon når båten går"
    saved = {
        name: f"først\r\n{line}\r\n".encode(name) for name in ("cp1252", "utf-16", "utf-8-sig")
    }
    fill(root, saved | {"bin": b"\0", ".git/x": line})
    result = await desk.call("search_text", path=".", pattern="ålesund")
    matches, skipped = result.text.split("\n\nSkipped:\n")
    assert matches.split("\n") == [f"{root / name}:2: {line}" for name in saved]
    assert skipped == ".git/ (version history)\nbin (binary)"
    assert result.origins == tuple(str(root / name) for name in saved)


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ({"pattern": "a.c"}, ["sub/t.py:1: a.c"]),
        ({"pattern": "^a.c$", "regex": True}, ["sub/t.py:1: a.c", "t.md:2: ABC"]),
        ({"pattern": "A", "caseSensitive": True}, ["t.md:2: ABC"]),
        ({"pattern": "c", "include": "*.py"}, ["sub/t.py:1: a.c"]),
        ({"pattern": "c", "excludePatterns": ["sub"]}, ["t.md:2: ABC"]),
        ({"pattern": "c", "path": "t.md"}, ["t.md:2: ABC"]),
        ({"pattern": "^$", "regex": True}, ["t.md:1: "]),
    ],
)
async def test_search_options(root, desk, values, found):
    fill(root, {"t.md": "\nABC\n", "sub/t.py": "a.c"})
    text = await desk.text("search_text", **{"path": "."} | values)
    assert text.replace(os.sep, "/").replace(f"{root.as_posix()}/", "").split("\n") == found


@pytest.mark.skipif(sys.platform != "linux", reason="other disks refuse such names")
async def test_odd_names_stay_on_one_line(root, desk):
    fill(root, {"a\n[DIR] b": "", os.fsdecode(b"\xc5"): ""})
    assert await desk.text("list_directory", path=".") == "[FILE] a\\n[DIR] b\n[FILE] \\udcc5"
