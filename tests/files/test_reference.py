"""The same calls to the reference filesystem server and to us."""

import json
import shutil
import subprocess

import pytest

from portvakt_policies.errors import PortvaktError
from tests.files.desk import Desk, fill, picture
from tests.support.needs import program

FILES = {
    "a.md": "one\ntwo\nthree",
    "big.txt": "x" * 1536,
    "p.png": b"\x89PNG\r\n\x1a\n\0",
    "raw.bin": b"\0\1\2",
    "src/.hidden.md": "",
    "src/b.py": "def f():\n    return 1\n",
    "src/build/c.md": "æøå",
}
LOOKS = [
    *(("read_text_file", {"path": "a.md"} | part) for part in ({}, {"head": 2}, {"tail": 2})),
    ("read_multiple_files", {"paths": ["a.md", "src/build/c.md"]}),
    ("list_directory", {"path": "."}),
    *(
        ("list_directory_with_sizes", {"path": "src/build", "sortBy": by})
        for by in ("name", "size")
    ),
    *(
        ("directory_tree", {"path": ".", "excludePatterns": p})
        for p in ([], ["build"], ["*.md"], ["**/*.md"])
    ),
    *(
        ("search_files", {"path": ".", "pattern": pattern})
        for pattern in (
            "*.md",
            "**/*.md",
            "**/*.{py,png}",
            "src/*",
            "**/[a-b].??",
            "**/build",
            "no",
        )
    ),
    ("search_files", {"path": ".", "pattern": "**/*.md", "excludePatterns": ["**/build/**"]}),
    ("list_allowed_directories", {}),
]
CHANGES = [
    ("write_file", {"path": "new.txt", "content": "ny\n"}),
    ("create_directory", {"path": "x/y"}),
    ("move_file", {"source": "src", "destination": "x/y/src"}),
]


@pytest.fixture
def reference(root):
    fill(root, FILES)
    command = [program("mcp-server-filesystem"), root]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"]

        client = {"name": "test", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        yield ask
        server.kill()


def test_every_tool_takes_the_same_arguments(reference, desk):
    theirs = [tool for tool in reference("tools/list")["tools"] if tool["name"] != "read_file"]
    assert set(desk.tools) == {tool["name"] for tool in theirs} | {"search_text", "delete_file"}
    for tool in theirs:
        ours = desk.tools[tool["name"]]
        assert set(tool["inputSchema"]["properties"]) <= set(ours.schema["properties"])
        assert tool["inputSchema"].get("required", []) == ours.schema.get("required", [])
        assert tool["annotations"] == ours.definition()["annotations"]


async def test_results_are_the_same(reference, root, desk):
    def theirs(name, values):
        return reference("tools/call", name=name, arguments=values)["content"][0]

    for name, values in LOOKS:
        assert await desk.text(name, **values) == theirs(name, values)["text"], values
    for path in ("p.png", "raw.bin"):
        blocks = (await desk.call("read_media_file", path=path)).blocks
        assert blocks == (theirs("read_media_file", {"path": path}),)
    infos = (
        await desk.text("get_file_info", path="a.md"),
        theirs("get_file_info", {"path": "a.md"})["text"],
    )
    ours, other = (dict(line.split(": ") for line in info.split("\n")) for info in infos)
    times = dict.fromkeys(("created", "modified", "accessed"))
    assert ours | times == other | times
    with pytest.raises(PortvaktError) as refusal:
        await desk.read("../x")
    opening = theirs("read_text_file", {"path": "../x"})["text"].split(":")[0]
    assert str(refusal.value).startswith(opening)


async def test_changes_are_the_same(reference, root):
    copy = shutil.copytree(root, root.parent / "copy")
    desk = Desk(copy)
    edit = {"path": "src/b.py", "edits": [{"oldText": "return 1 ", "newText": "return 2"}]}
    for name, values in [("edit_file", edit), *CHANGES]:
        theirs = reference("tools/call", name=name, arguments=values)["content"][0]["text"]
        ours = await desk.text(name, **values)
        assert ours.split("\n@@")[-1].strip() == theirs.split("\n@@")[-1].strip()
    assert picture(copy) == picture(root)
