"""A broken machine gives a clear message, and loses nothing that was acknowledged."""

import os
import shutil
import subprocess
from pathlib import Path

import apsw
import pytest

from portvakt.harness import PORTVAKT, Called, Connection
from portvakt.home import Home
from portvakt.store import migrations
from portvakt.store.sqlite import SqliteDatabase
from portvakt_policies.errors import SetupError
from tests.support.server import cli, rows, start

SUM = {"name": "calculate", "arguments": {"expression": "1+1"}}


def database_file():
    return Home.find().root / "portvakt.db"


def refusal(*arguments, env=None):
    message = cli(*arguments, env=env, code=1).stderr
    assert "Traceback" not in message
    return message


@pytest.mark.parametrize("command", ["serve", "approvals", "freeze"])
def test_a_home_that_cannot_be_made_is_named(tmp_path, command):
    (tmp_path / "file").touch()
    message = refusal(command, env={"PORTVAKT_HOME": str(tmp_path / "file" / "home")})
    assert "Cannot write" in message and "PORTVAKT_HOME" in message


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_a_read_only_home_stops_the_server_and_keeps_the_log():
    with start() as server:
        call = server.call("calculate", expression="1+1").id
    paths = [Home.find().root, *Home.find().root.rglob("*")]
    modes = {path: path.stat().st_mode for path in paths}
    assert not any(mode & 0o077 for path, mode in modes.items() if path.parent.name == "keys")
    # Root ignores permissions unless it gives up the right to.
    plain = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        done = subprocess.run(
            [*plain, *PORTVAKT, "serve"], input="", capture_output=True, text=True
        )
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
    assert done.returncode == 1 and "Make it writable" in done.stderr
    assert "Traceback" not in done.stderr
    assert call in {row["call"] for row in rows("audit", "list")}


@pytest.mark.parametrize("damage", ["header", "cut", "pages"])
def test_a_damaged_database_names_the_way_out_and_is_kept(damage):
    with start() as server:
        server.call("calculate", expression="1+1")
    data = database_file().read_bytes()
    damaged = {
        "header": b"x" * 100 + data[100:],
        "cut": data[: len(data) // 2],
        "pages": data[:4096] + b"\xff" * (len(data) - 4096),
    }[damage]
    database_file().write_bytes(damaged)
    assert "portvakt audit recover" in refusal("serve")
    cli("audit", "recover")
    assert damaged in [path.read_bytes() for path in Home.find().root.rglob("*") if path.is_file()]
    with start() as server:
        assert server.call("calculate", expression="1+1").text == "2"
    cli("audit", "verify")


def test_a_locked_database_stalls_no_other_request_and_service_resumes():
    with start() as server:
        server.call("calculate", expression="1+1")
        locker = apsw.Connection(str(database_file()))
        locker.set_busy_timeout(5000)
        locker.execute("BEGIN IMMEDIATE")
        refused = server.begin("tools/call", SUM)
        assert "calculate" in server.tools()
        assert refused not in server._early
        assert "locked" in Called(server.result(refused)).text
        waiting = server.begin("tools/call", SUM)
        locker.close()
        assert Called(server.result(waiting)).text == "2"
    cli("audit", "verify")


SLOW_TOOL = """
import pathlib, time
from portvakt import tool

@tool(permission="slow.use", effect="read", trust="own")
def slow(until: str) -> str:
    "Wait for a file."
    while not pathlib.Path(until).exists():
        time.sleep(0.01)
    return "at last"
"""


def test_a_slow_tool_stalls_no_other_call(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_TOOL)
    policy = 'extends = "desktop"\nagents.assistant.also = ["slow.use"]\ntools.load = ["slow.py"]'
    (tmp_path / "policy.toml").write_text(policy)
    with start(tmp_path, "--policy", tmp_path / "policy.toml") as server:
        slow = server.begin(
            "tools/call", {"name": "slow", "arguments": {"until": str(tmp_path / "go")}}
        )
        assert server.call("write_file", path="go", content="").outcome == "done"
        assert Called(server.result(slow)).text == "at last"


JUMPING_CLOCK = """
import pathlib, sys, time
real, offset = time.time, pathlib.Path(sys.argv.pop(1))
time.time = lambda: real() + float(offset.read_text() or 0)
from portvakt.cli.main import main
main()
"""


def test_a_clock_that_jumps_loses_no_record_and_keeps_undo_in_order(tmp_path):
    (folder := tmp_path / "files").mkdir()
    (offset := tmp_path / "offset").write_text("0")
    calls = []
    with Connection(
        [PORTVAKT[0], "-c", JUMPING_CLOCK, str(offset), "serve", str(folder)]
    ) as server:
        server.initialize()
        for days in (0, -400, 2, -1):
            offset.write_text(str(days * 86400))
            server.call("read_text_file", path="a")
            calls.append(server.call("write_file", path="a", content=str(days)))
    assert [call.outcome for call in calls] == ["done"] * 4
    written = rows("audit", "list", "--tool=write_file")
    assert [row["call"] for row in written] == [call.id for call in calls]
    cli("audit", "verify")
    cli("undo", "--since", calls[1].id, "--yes")
    assert (folder / "a").read_text() == "0"


def test_the_schema_migrates_forward_and_a_newer_one_is_refused(tmp_path):
    with start() as server:
        call = server.call("calculate", expression="1+1").id
    later = Path(shutil.copytree(migrations.SCHEMA, tmp_path / "schema"))
    (later / "2").mkdir()
    (later / "2" / "a.sql").write_text("CREATE TABLE more (a TEXT);\nNONSENSE;\n")
    database = SqliteDatabase(database_file())
    with pytest.raises(migrations.StoreError):
        migrations.migrate(database, later)
    migrations.migrate(database)
    (later / "2" / "a.sql").write_text("CREATE TABLE more (a TEXT);\n")
    migrations.migrate(database, later)
    assert database.read(lambda it: it.row("SELECT 1 FROM audit_records WHERE call = ?", (call,)))
    with pytest.raises(SetupError, match="Upgrade Portvakt"):
        migrations.migrate(database)
    database.close()
