import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from portvakt.harness import PORTVAKT
from portvakt.hosts.known import HOSTS, Machine
from tests.hosts.files import launch, path_of, put, servers
from tests.support.commands import listed, run

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and links")
OTHER = {"theme": "mørk", "mcpServers": {"other": {"command": "npx", "args": ["-y", "other"]}}}
COMMENTED = """\
// My servers
{
\t"servers": {
\t\t/* the first */
\t\t"other": {
\t\t\t"command": "npx", // from npm
\t\t\t"args": [
\t\t\t\t"-y", // no prompt
\t\t\t\t"https://example.com/a//b",
\t\t\t],
\t\t}, // keep
\t\t// "old": {"command": "x"},
\t},
\t"inputs": [],
}
"""
CODEX = """\
# My settings
model = "large"  # for now

[mcp_servers.other]
command = "npx"  # from npm
args = [
    "-y",  # no prompt
    "other",
]

[mcp_servers.other.env]
KEY = "value"

# Trusted projects
[projects."/srv/app"]
trust_level = "trusted"
"""


@pytest.mark.parametrize(
    ("host", "key"),
    [
        ("claude-desktop", "mcpServers"),
        ("claude-code", "mcpServers"),
        ("cursor", "mcpServers"),
        ("vscode", "servers"),
        ("codex", "mcp_servers"),
    ],
)
def test_each_host_gets_a_plain_absolute_command_under_its_own_key(host, key, user):
    said = run("install", host.upper(), "Documents").output
    assert str(path_of(host)) in said and "go round Portvakt" in said
    text = path_of(host).read_text("utf-8")
    entry = (tomllib if host == "codex" else json).loads(text)[key]["portvakt"]
    assert entry["command"] == sys.executable and entry.get("type", "stdio") == "stdio"
    assert entry["args"][-2:] == ["serve", str(user / "Documents")]
    assert "needs no change" in run("install", host, "Documents").output
    run("uninstall", host)
    assert path_of(host).read_text("utf-8").strip() in ("{}", "")


def test_the_entry_serves_from_the_root_folder_and_shares_the_terminals_state(user):
    (user / "Documents" / "a.txt").write_bytes(b"hello")
    (user / "mine.toml").write_bytes(b'extends = "read-only"')
    run("install", "claude-desktop", "Documents", "--policy", "mine.toml")
    # The harness fails on any line of output that is not JSON.
    with launch(servers("claude-desktop")["portvakt"]) as server:
        assert "write_file" not in server.tools()
        read = server.call("read_text_file", path="a.txt")
    assert "hello" in read.text
    assert read.id in [row["call"] for row in listed("audit", "list")]


@pytest.mark.skipif(
    sys.platform == "win32", reason="Windows finds the folder without the environment"
)
def test_state_lands_in_the_users_folder_by_default(user, monkeypatch):
    monkeypatch.delenv("PORTVAKT_HOME")
    run("install", "cursor", "Documents")
    with launch(servers("cursor")["portvakt"]) as server:
        server.call("calculate", expression="1")
    assert len(list(user.rglob("portvakt.db"))) == 1


@pytest.mark.parametrize(
    ("platform", "host", "expected"),
    [
        (
            "darwin",
            "claude-desktop",
            "Library/Application Support/Claude/claude_desktop_config.json",
        ),
        ("darwin", "vscode", "Library/Application Support/Code/User/mcp.json"),
        ("win32", "claude-desktop", "AppData/Roaming/Claude/claude_desktop_config.json"),
        ("win32", "vscode", "AppData/Roaming/Code/User/mcp.json"),
        ("win32", "codex", ".codex/config.toml"),
        ("linux", "vscode", ".config/Code/User/mcp.json"),
        ("linux", "claude-code", ".claude.json"),
        ("linux", "cursor", ".cursor/mcp.json"),
    ],
)
def test_files_are_found_on_each_system(user, platform, host, expected):
    assert HOSTS[host].user_file(Machine(platform)) == user / expected


def test_the_store_build_of_claude_desktop_has_its_own_file(user):
    private = user / "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude"
    private.mkdir(parents=True)
    assert HOSTS["claude-desktop"].user_file(Machine("win32")).parent == private


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(
    ("host", "text"),
    [
        ("vscode", COMMENTED),
        ("codex", CODEX),
        ("cursor", json.dumps(OTHER, indent=4)),
        ("cursor", json.dumps(OTHER)),
        ("claude-code", '{\n  "numStartups": 3\n}\n'),
        ("claude-desktop", '{"mcpServers": {}}'),
    ],
    ids=range(6),
)
def test_all_else_is_kept_and_uninstall_gives_the_same_bytes_back(host, text, ending):
    original = text.replace("\n", ending).encode()
    path = put(host, original)
    run("install", host, "Documents", "--wrap-existing")
    installed = path.read_bytes()
    assert path.with_name(path.name + ".portvakt-backup").read_bytes() == original
    for comment in ("My se", "the first", "from npm", "no prompt", "keep", '"old"', "Trusted"):
        assert installed.count(comment.encode()) == text.count(comment)
    if b"\r\n" in original:
        assert installed.count(b"\n") == installed.count(b"\r\n")
    run("install", host, "--wrap-existing")
    assert path.read_bytes() == installed
    run("uninstall", host)
    assert path.read_bytes() == original


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_read_and_not_written(encoding):
    path = put("claude-desktop", json.dumps(OTHER, ensure_ascii=False).encode(encoding))
    run("install", "claude-desktop", "Documents")
    written = json.loads(path.read_bytes().decode())
    del written["mcpServers"]["portvakt"]
    assert written == OTHER


@pytest.mark.parametrize("text", ["", " \n", "// nothing yet", '{"servers": null}'])
def test_an_empty_file_is_filled(text):
    put("vscode", text)
    run("install", "vscode")
    assert list(servers("vscode")) == ["portvakt"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"mcpServers": {\n"a": }}', "line 2"),
        (b"[]", "not a table"),
        (b'{"mcpServers": []}', "not a table"),
        (b"[" * 100_000, "cannot be parsed"),
        ('{"folder": "C:/Bjørn på øya"}'.encode("cp1252"), "Save it as UTF-8"),
        (b'{"mcpServers": {"Portvakt": {"command": "other"}}}', "--name"),
    ],
    ids=range(6),
)
def test_a_file_in_doubt_is_left_alone(content, said):
    path = put("cursor", content)
    assert said in run("install", "cursor", code=1).output
    assert path.read_bytes() == content and os.listdir(path.parent) == [path.name]


def test_servers_under_a_key_that_the_host_ignores_are_pointed_out():
    put("vscode", OTHER)
    assert 'ignores "mcpServers"' in run("install", "vscode").output


@posix
def test_a_linked_file_stays_a_link_with_its_mode(user):
    (real := user / "dotfiles.json").write_text("{}", "utf-8")
    real.chmod(0o640)
    path_of("claude-code").symlink_to(real)
    run("install", "claude-code")
    assert path_of("claude-code").is_symlink() and "portvakt" in real.read_text("utf-8")
    assert real.stat().st_mode & 0o777 == 0o640
    assert (user / ".claude.json.portvakt-backup").stat().st_mode & 0o077 == 0


def test_a_read_only_file_is_left_and_the_change_is_shown():
    path = put("cursor", "{}")
    path.chmod(0o444)
    said = run("install", "cursor", code=1).output
    assert "read-only" in said and '+    "portvakt": {' in said
    assert path.read_bytes() == b"{}"


def test_a_dry_run_writes_nothing(user):
    assert '+    "portvakt": {' in run("install", "cursor", "--dry-run").output
    assert os.listdir(user) == ["Documents"]


def test_a_second_install_changes_only_what_it_names(user, monkeypatch):
    monkeypatch.setenv("KEY", "value")
    run("install", "cursor", "Documents", "--policy", "read-only", "--env", "KEY")
    run("install", "cursor", "--contact", "ase@example.com")
    entry = servers("cursor")["portvakt"]
    assert entry["args"][-3:] == [str(user / "Documents"), "--policy", "read-only"]
    assert entry["env"].items() >= {
        ("KEY", "value"),
        ("PORTVAKT_WEATHER_CONTACT", "ase@example.com"),
    }
    run("install", "cursor", ".", "--policy", "desktop")
    assert servers("cursor")["portvakt"]["args"][-2:] == ["serve", str(user)]


@pytest.mark.parametrize("arguments", [["Dokuments"], ["--policy", "nope"], ["--agent", "nobody"]])
def test_a_set_up_that_cannot_work_is_not_installed(arguments):
    run("install", "cursor", *arguments, code=1)
    assert not path_of("cursor").exists()


def test_a_project_gets_its_own_file():
    run("install", "vscode", "--project")
    assert Path(".vscode/mcp.json").exists() and not path_of("vscode").exists()


def test_a_comment_below_our_table_outlives_it():
    run("install", "codex")
    below = "# Trusted projects\n[projects.a]\ntrusted = true\n"
    path = put("codex", path_of("codex").read_text("utf-8") + "\n" + below)
    run("uninstall", "codex")
    assert path.read_text("utf-8").strip() == below.strip()


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { other = { command = "x" } }\n',
        'mcp_servers.other.command = "x"\nmodel = "a"\n',
        '[mcp_servers]\nother = { command = "x" }\n',
        '[mcp_servers.other]\ncommand = "x"\n[tui]\na = 1\n[mcp_servers.more]\ncommand = "y"\n',
    ],
)
def test_toml_is_edited_in_each_of_its_layouts(text):
    path = put("codex", text)
    run("install", "codex", "--wrap-existing")
    assert all(entry["command"] == sys.executable for entry in servers("codex").values())
    run("uninstall", "codex")
    assert tomllib.loads(path.read_text("utf-8")) == tomllib.loads(text)


@posix
def test_a_person_at_a_terminal_is_asked_for_the_weather_contact():
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, b"ase@example.com\n")
        command = [*PORTVAKT, "install", "cursor"]
        subprocess.run(command, stdin=terminal, stdout=terminal, check=True, timeout=60)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert servers("cursor")["portvakt"]["env"]["PORTVAKT_WEATHER_CONTACT"] == "ase@example.com"
