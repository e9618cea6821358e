import json
import os
import tomllib

import pytest

from portvakt.cli.wrap import wrap
from tests.hosts.files import launch, put, servers
from tests.support.commands import run
from tests.support.needs import program

SECRET = "Bearer ${input:token}"


def test_a_wrapped_server_is_guarded_and_still_gets_its_variables(user, monkeypatch):
    memory = user / "memory.jsonl"
    memory.write_text('{"type":"entity","name":"Kari","entityType":"person","observations":[]}')
    variables = {"MEMORY_FILE_PATH": str(memory), "PATH": os.environ["PATH"]}
    entry = {"command": program("mcp-server-memory"), "env": variables}
    put("claude-desktop", {"mcpServers": {"My notes (2027)": entry}})
    run("install", "claude-desktop", "--wrap-existing")
    wrapped = servers("claude-desktop")["My notes (2027)"]
    wrapped["env"]["PORTVAKT_APPROVAL_WAIT"] = "0"
    with launch(wrapped) as server:
        assert "Kari" in server.call("read_graph").text
        assert server.call("delete_entities", entityNames=["Kari"]).outcome == "pending"


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x"},
        {"command": "x", "args": [], "env": {}, "type": "stdio", "cwd": "/srv"},
        {"command": "x", "args": ["--", "--url", "serve"], "envFile": "${workspaceFolder}/.env"},
        {"type": "http", "url": "https://mcp.example.com/", "headers": {"Authorization": SECRET}},
        {"url": "http://localhost:3000/mcp"},
    ],
)
def test_wrapping_is_a_valid_command_and_is_taken_back(entry):
    put("vscode", {"servers": {"it": entry}})
    run("install", "vscode", "--wrap-existing", "--policy", "read-only")
    wrapped = servers("vscode")["it"]
    given = wrap.make_context("wrap", wrapped["args"][4:]).params
    assert given["policy"] == "read-only" and given["url"] == entry.get("url")
    assert list(given["command"]) == (
        [entry["command"], *entry.get("args", ())] if "command" in entry else []
    )
    headers = dict(header.split("=") for header in given["headers"])
    assert {name: wrapped["env"][it] for name, it in headers.items()} == entry.get("headers", {})
    assert "url" not in wrapped and SECRET not in wrapped["args"]
    run("uninstall", "vscode", "--wrapped-only")
    assert servers("vscode")["it"] == entry and "portvakt" in servers("vscode")


def test_codex_passes_on_the_variables_that_hold_its_headers():
    text = '[mcp_servers.it]\nurl = "https://mcp.example.com/"\nbearer_token_env_var = "TOKEN"\n'
    path = put("codex", text)
    run("install", "codex", "--wrap-existing")
    wrapped = servers("codex")["it"]
    assert wrapped["env_vars"] == ["TOKEN"] and "Authorization=TOKEN" in wrapped["args"]
    run("uninstall", "codex")
    assert tomllib.loads(path.read_text("utf-8")) == tomllib.loads(text)


def test_servers_that_wrapping_would_break_are_left_and_named():
    others = {"login": {"url": "https://mcp.example.com/"}, "old": {"url": "http://localhost/sse"}}
    put("cursor", {"mcpServers": others})
    said = run("install", "cursor", "--wrap-existing").output
    assert "Left login unguarded" in said and "Left old unguarded" in said
    assert {name: servers("cursor")[name] for name in others} == others


def test_edits_made_while_wrapped_are_kept_also_in_a_projects_own_table():
    path = put("claude-code", {"projects": {"/srv": {"mcpServers": {"it": {"command": "x"}}}}})
    run("install", "claude-code", "--wrap-existing")
    content = json.loads(path.read_bytes())
    content["projects"]["/srv"]["mcpServers"]["it"]["env"]["KEY"] = "new"
    put("claude-code", content)
    run("uninstall", "claude-code")
    unwrapped = {"it": {"command": "x", "env": {"KEY": "new"}}}
    assert json.loads(path.read_bytes()) == {"projects": {"/srv": {"mcpServers": unwrapped}}}


def test_a_policy_that_would_hide_every_wrapped_tool_is_refused():
    put("cursor", {"mcpServers": {"it": {"command": "x"}}})
    said = run("install", "cursor", "--wrap-existing", "--policy", "support", code=1).output
    assert "upstream.*" in said and list(servers("cursor")) == ["it"]
