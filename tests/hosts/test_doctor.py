import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.hosts.files import path_of, put, servers
from tests.support.commands import listed, run
from tests.support.needs import ROOT


def faults(*arguments):
    found = listed("doctor", *arguments, code=1)
    return {it["check"]: it["message"] for it in found if it["status"] == "fault"}


def test_a_sound_set_up_passes_every_check():
    run("install", "codex", "Documents", "--policy", "full", "--customer", 1)
    passed = {it["check"] for it in listed("doctor") if it["status"] == "ok"}
    assert passed >= {"policy", "folders", "back ends", "server", "log"}


def test_with_no_host_the_default_server_is_checked():
    said = run("doctor").output
    assert "portvakt install HOST" in said and "It starts" in said


def test_a_byte_order_mark_a_lost_folder_and_a_lost_command_are_named(user):
    run("install", "claude-desktop", "Documents")
    (user / "Documents").rmdir()
    entry = servers("claude-desktop")["portvakt"] | {"command": str(user / "gone" / "python")}
    path = put("claude-desktop", {"mcpServers": {"portvakt": entry}})
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    found = faults()
    assert "byte order mark" in found["host"]
    assert "Documents" in found["folders"] and "is gone" in found["server"]


def test_a_command_that_only_the_shell_finds_is_a_fault():
    put(
        "claude-desktop",
        {"mcpServers": {"it": {"command": "only-in-my-shell", "args": ["portvakt", "serve"]}}},
    )
    assert "not on a host's PATH" in faults()["server"]


def test_an_entry_under_the_wrong_key_is_a_fault():
    run("install", "cursor")
    put("vscode", path_of("cursor").read_bytes())
    path_of("cursor").unlink()
    assert 'under "servers"' in faults()["host"]


def test_a_policy_that_broke_is_named_with_its_key(user):
    (policy := user / "mine.toml").write_bytes(b'extends = "desktop"\n')
    run("install", "cursor", "--policy", policy)
    policy.write_bytes(b'extends = "desktop"\n[filez]')
    found = faults()
    assert "Did you mean 'files'?" in found["policy"] and "exit code 1" in found["server"]


def test_a_variable_that_only_the_shell_has_is_a_fault_and_so_is_a_wrong_database(
    user, monkeypatch
):
    sqlite3.connect(user / "empty.db").close()
    monkeypatch.setenv("PORTVAKT_CUSTOMERS_URL", f"sqlite:///{user}/empty.db")
    run("install", "cursor", "--policy", ROOT / "policies/examples/chinook.toml")
    assert "--env PORTVAKT_CUSTOMERS_URL" in faults()["back ends"]
    run("install", "cursor", "--env", "PORTVAKT_CUSTOMERS_URL")
    assert "is not in the database" in faults()["back ends"]


@pytest.mark.parametrize(
    ("code", "said"),
    [("print('Welcome!')", "other than JSON"), ("import time; time.sleep(30)", "within 2 s")],
)
def test_a_server_that_chats_or_hangs_is_a_fault(code, said):
    entry = {"command": sys.executable, "args": ["-c", code, "portvakt", "serve"]}
    put("cursor", {"mcpServers": {"portvakt": entry}})
    assert said in faults("--timeout", 2)["server"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_exposed_keys_and_an_edited_log_are_faults():
    run("call", "calculate", "expression=1")
    home = Path(os.environ["PORTVAKT_HOME"])
    (home / "keys" / "secret").chmod(0o644)
    with closing(sqlite3.connect(home / "portvakt.db")) as database, database:
        for (trigger,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.execute("UPDATE audit_records SET tool = 'other' WHERE tool = 'calculate'")
    found = faults()
    assert "chmod" in found["keys"] and "audit verify" in found["log"]


def test_a_projects_commands_run_only_when_asked_for(user):
    run("install", "vscode", "--project", "Documents")
    assert "If you trust" in run("doctor").output
    assert (
        "Documents can be read"
        in run("doctor", "--host", "vscode", "--config", ".vscode/mcp.json").output
    )
