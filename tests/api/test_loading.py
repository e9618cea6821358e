"""Tools that a policy loads."""

import json
import os
import sys

import pytest

from portvakt import Server, SetupError
from portvakt.harness import PORTVAKT, Connection
from tests.support.server import cli, start

NOISY = '''
from __future__ import annotations

import os, subprocess, sys
from dataclasses import dataclass
from pathlib import Path

from portvakt import Context, tool

print("loading")


@dataclass
class Note:
    text: str


@tool(effect="write", trust="own")
def save(path: Path, note: Note) -> str:
    """Blåbær."""
    print("saving", flush=True)
    os.write(1, b"raw\\n")
    subprocess.run([sys.executable, "-c", "import sys; print(sys.stdin.read())"], timeout=20)
    path.write_text(note.text)
    return "saved"


@save.undo
def _(path: Path) -> None:
    path.unlink(missing_ok=True)


@tool(effect="read", trust="own")
async def count(context: Context) -> None:
    await context.progress(1, 2, "half")
'''


def project(folder, **files):
    for name, content in files.items():
        data = content if isinstance(content, bytes) else content.encode()
        (folder / f"{name}.py").write_bytes(data)
    policy = folder / "policy.toml"
    policy.write_text(
        f"[tools]\nload = {[f'{name}.py' for name in files or ['absent']]}\n"
        '[files]\nfolders = ["."]\n[agents.a]\npermissions = ["tools.*", "files.*"]'
    )
    return policy


def test_a_noisy_tool_works_over_stdio_and_is_undone_from_the_command_line(tmp_path):
    with start("--policy", project(tmp_path, mine=NOISY)) as server:
        saved = server.call("save", path="a.txt", note={"text": "hei"})
        assert (saved.text, (tmp_path / "a.txt").read_text()) == ("saved", "hei")
        heard = []
        server.on_message = heard.append
        server.request("tools/call", {"name": "count", "_meta": {"progressToken": 1}})
        assert [it["params"]["message"] for it in heard] == ["half"]
        assert [server.call("count").outcome for _ in range(3)] == ["done"] * 3
    cli("undo", saved.id, "--yes")
    assert not (tmp_path / "a.txt").exists()


def test_a_script_that_prints_can_serve(tmp_path):
    script = tmp_path / "script.py"
    script.write_bytes(f"{NOISY}\nimport portvakt\nportvakt.serve('p.toml', tools=[save])".encode())
    (tmp_path / "p.toml").write_text('[agents.a]\npermissions = ["tools.*"]')
    buffered = {name: it for name, it in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Connection([sys.executable, str(script)], buffered, folder=str(tmp_path)) as server:
        server.initialize()
        assert "save" in server.tools()


async def test_no_tool_reaches_a_loaded_file(tmp_path):
    (tmp_path / "link.py").symlink_to("mine.py")
    async with Server(project(tmp_path, mine=NOISY)) as server:
        for name, arguments in (
            ("read_text_file", {"path": "mine.py"}),
            ("write_file", {"path": "link.py", "content": ""}),
            ("move_file", {"source": "mine.py", "destination": "old.py"}),
            ("delete_file", {"path": "mine.py"}),
            ("save", {"path": "mine.py", "note": {"text": ""}}),
            ("save", {"path": ".", "note": {"text": ""}}),
        ):
            assert (await server.local_client().call(name, arguments)).outcome == "denied"
    assert not (tmp_path / "__pycache__").exists()


async def test_a_link_that_the_policy_names_cannot_be_replaced(tmp_path):
    policy = project(tmp_path, mine=NOISY)
    (tmp_path / "mine.py").rename(tmp_path / "real.py")
    (tmp_path / "mine.py").symlink_to("real.py")
    async with Server(policy) as server:
        moving = {"source": "mine.py", "destination": "old.py"}
        assert (await server.local_client().call("move_file", moving)).outcome == "denied"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_file_loads_as_editors_save_it(tmp_path, encoding):
    saved = NOISY.replace("\n", "\r\n").encode(encoding)
    async with Server(project(tmp_path, mine=saved)) as server:
        assert "Blåbær." in [it["description"] for it in await server.local_client().list_tools()]


async def test_a_file_imports_only_those_listed_before_it(tmp_path):
    second = "import calendar\nfrom first import save\nassert calendar.isleap(2028)"
    async with Server(project(tmp_path, first=NOISY, calendar="", second=second)) as server:
        assert "save" in [it["name"] for it in await server.local_client().list_tools()]
    with pytest.raises(SetupError, match=r"second\.py, line 2: .*earlier in tools\.load"):
        await Server(project(tmp_path, second=second)).__aenter__()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, r"cannot read .*absent\.py"),
        ({"mine": "x = 1"}, "there is no tool"),
        ({"mine": "\ndef"}, "SyntaxError.*line 2"),
        ({"mine": "\nraise SystemExit(3)"}, r"mine\.py, line 2: SystemExit"),
        ({"mine": NOISY, "other": NOISY}, "Two tools are named 'save'"),
        ({"mine": NOISY.replace('"write"', '"rite"')}, r"line 18: save: effect"),
    ],
)
async def test_a_faulty_file_stops_the_start(tmp_path, files, message):
    with pytest.raises(SetupError, match=message):
        await Server(project(tmp_path, **files)).__aenter__()


async def test_an_application_gets_its_policys_upstreams(tmp_path):
    command = json.dumps([*PORTVAKT, "serve", "--policy", "read-only"])
    policy = tmp_path / "policy.toml"
    policy.write_text(
        f'[agents.a]\npermissions = ["upstream.*"]\n[upstreams.inner]\ncommand = {command}\n'
        f"set_env = {{ PORTVAKT_HOME = {json.dumps(str(tmp_path / 'inner'))} }}"
    )
    with pytest.raises(KeyError, match="the application's own"):
        async with Server(policy) as server:
            client = server.local_client()
            (name,) = [it["name"] for it in await client.list_tools() if "calculate" in it["name"]]
            assert "42" in (await client.call(name, {"expression": "6 * 7"})).text
            raise KeyError("the application's own")
