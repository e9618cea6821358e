"""The reference servers give the same results wrapped as direct, and our labels fit them."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from portvakt_policies.loading import load_policy
from portvakt_policies.sections.upstreams import Upstream
from portvakt_policies.shipped_labels import recognise, shipped
from tests.support.needs import ROOT, program
from tests.support.upstreams import Host, bare, mount, wrap

ASKS = {"elicitation": {}}
ARGUMENT_KEYS = ("paths", "urls", "text", "unsent")


@contextmanager
def both(command, **host):
    """A direct host and a wrapped one, whose user approves everything."""
    env = host.pop("env", {}) | {"PORTVAKT_APPROVAL_WAIT": "20"}
    options = {"capabilities": ASKS, "env": env, "errors": subprocess.DEVNULL} | host
    with Host(command, **options) as direct, wrap(command, **options) as wrapped:
        yield direct, wrapped


def comparable(result):
    return {"isError": False} | bare(result)


def run(host, calls):
    return [comparable(host.call(name, **arguments).raw) for name, arguments in calls]


def assert_same_tools(direct, wrapped, labels=None):
    theirs, ours = direct.tools(), wrapped.tools()
    assert ours.keys() - theirs.keys() == {"check_approval"}
    for name, given in theirs.items():
        for key in ("title", "description", "annotations", "outputSchema"):
            assert ours[name].get(key) == given.get(key)
        arguments = given["inputSchema"].get("properties", {}).keys()
        assert ours[name]["inputSchema"]["properties"].keys() == {*arguments, "reason"}
    if labels:
        known = shipped(labels)
        assert known.keys() == theirs.keys()
        taken = {it for tool in theirs.values() for it in tool["inputSchema"].get("properties", ())}
        named = {
            it for label in known.values() for key in ARGUMENT_KEYS for it in label.get(key, ())
        }
        assert {it.partition(".")[0] for it in named} <= taken


def test_filesystem(tmp_path):
    (folder := tmp_path / "files").mkdir()
    note, made = str(folder / "blå.txt"), folder / "made"
    (folder / "blå.txt").write_text("første linje\r\nandre\n", "utf-8")
    (folder / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    calls = [
        ("read_text_file", {"path": note, "head": 1}),
        ("read_multiple_files", {"paths": [note, str(folder / "missing")]}),
        ("read_media_file", {"path": str(folder / "dot.png")}),
        ("read_text_file", {"path": str(tmp_path / "outside")}),
        ("create_directory", {"path": str(made)}),
        ("write_file", {"path": str(made / "a"), "content": "one\n"}),
        ("edit_file", {"path": str(made / "a"), "edits": [{"oldText": "one", "newText": "two"}]}),
        ("move_file", {"source": str(made / "a"), "destination": str(made / "b")}),
        ("directory_tree", {"path": str(folder)}),
        ("search_files", {"path": str(folder), "pattern": "*.txt"}),
        ("list_allowed_directories", {}),
    ]
    with both([program("mcp-server-filesystem"), str(folder)]) as (direct, wrapped):
        assert_same_tools(direct, wrapped, "filesystem")
        expected = run(direct, calls)
        shutil.rmtree(made)
        assert run(wrapped, calls) == expected
        assert len(wrapped.questions) == 4


def test_filesystem_gets_the_hosts_roots(tmp_path):
    with wrap([program("mcp-server-filesystem")], capabilities={"roots": {}}) as host:
        host.answer = lambda request: {"roots": [{"uri": tmp_path.as_uri()}]}
        assert any(str(tmp_path) in host.call("list_allowed_directories").text for _ in range(200))


def test_everything():
    calls = [
        ("echo", {"message": "Göteborg 東京"}),
        ("get-sum", {"a": 1, "b": 2.5}),
        ("get-tiny-image", {}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
        ("get-resource-links", {"count": 3}),
        ("get-structured-content", {"location": "Chicago"}),
        ("trigger-long-running-operation", {"duration": 0.1, "steps": 2}),
        ("trigger-elicitation-request", {}),
    ]
    requests = {
        "resources/list": {},
        "resources/templates/list": {},
        "resources/read": {"uri": "demo://resource/static/document/startup.md"},
        "prompts/list": {},
        "prompts/get": {"name": "args-prompt", "arguments": {"city": "Ålesund"}},
        "completion/complete": {
            "ref": {"type": "ref/prompt", "name": "completable-prompt"},
            "argument": {"name": "department", "value": "S"},
        },
    }
    with both([program("mcp-server-everything")]) as (direct, wrapped):
        for host in (direct, wrapped):
            host.answer = lambda request: {"action": "accept", "content": {"name": "Ann"}}
        assert run(wrapped, calls) == run(direct, calls)
        assert_same_tools(direct, wrapped)
        for method, params in requests.items():
            assert bare(wrapped.request(method, params)) == direct.request(method, params)


def test_memory(tmp_path):
    ann = {"name": "Ann", "entityType": "person", "observations": ["Lives in Ålesund"]}
    calls = [
        ("create_entities", {"entities": [ann]}),
        ("add_observations", {"observations": [{"entityName": "Nobody", "contents": ["x"]}]}),
        ("search_nodes", {"query": "ålesund"}),
        ("read_graph", {}),
        ("delete_entities", {"entityNames": ["Ann"]}),
    ]
    env = {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    with both([program("mcp-server-memory")], env=env) as (direct, wrapped):
        assert_same_tools(direct, wrapped, "memory")
        assert run(wrapped, calls[:1])[0]["structuredContent"] == {"entities": [ann]}
        assert "Ann" in (tmp_path / "memory.jsonl").read_text("utf-8")
        run(wrapped, calls[-1:])
        assert run(wrapped, calls) == run(direct, calls)


def test_git(tmp_path):
    def git(*arguments):
        who = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
        subprocess.run(["git", *who, *arguments], cwd=tmp_path, check=True, capture_output=True)

    git("init")
    (tmp_path / "a.txt").write_text("one\n")
    git("add", "a.txt")
    git("commit", "-m", "First")
    (tmp_path / "a.txt").write_text("to, på norsk\n", "utf-8")
    named = [
        ("git_status", {}),
        ("git_diff_unstaged", {}),
        ("git_add", {"files": ["a.txt"]}),
        ("git_diff_staged", {}),
        ("git_reset", {}),
        ("git_log", {"max_count": 1}),
        ("git_show", {"revision": "no-such"}),
        ("git_branch", {"branch_type": "local"}),
    ]
    calls = [(name, arguments | {"repo_path": str(tmp_path)}) for name, arguments in named]
    with both([program("mcp-server-git")]) as (direct, wrapped):
        assert_same_tools(direct, wrapped, "git")
        assert run(wrapped, calls) == run(direct, calls)
        assert len(wrapped.questions) == 2


def test_fetch_asks_before_it_visits_even_for_its_prompt():
    with wrap([program("mcp-server-fetch")]) as host:
        assert host.tools().keys() == {*shipped("fetch"), "check_approval"}
        arguments = {"url": "http://127.0.0.1:9/"}
        assert "nobody has vouched" in host.call("fetch", **arguments).text
        refused = host.response(
            host.begin("prompts/get", {"name": "fetch", "arguments": arguments})
        )
        assert "nobody has vouched" in refused["error"]["message"]


def test_chosen_labels_give_rules_real_paths_and_let_undoable_work_run(tmp_path):
    (private := tmp_path / "files" / "private").mkdir(parents=True)
    (tmp_path / "files" / "link").symlink_to(private)
    tables = f"""
        rules.private = {{ paths = ["private"], verdict = "deny" }}
        [upstreams.fs]
        command = ['{program("mcp-server-filesystem")}', "files"]
        labels = "filesystem"
        startup_wait = "30s"
    """
    with mount(tmp_path, tables) as host:
        made = host.call("fs__create_directory", path=str(tmp_path / "files" / "new"))
        assert (made.outcome, made.meta["trust"]) == ("done", "shared")
        assert host.call("fs__list_directory", path="link").outcome == "denied"


@pytest.mark.parametrize(
    ("command", "labels"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /data", "filesystem"),
        (r"C:\node\npx.cmd @modelcontextprotocol/server-memory", "memory"),
        ("python3 -m mcp_server_git", "git"),
        ("uvx mcp-server-fetch==1.0", "fetch"),
        ("docker run -i --rm ghcr.io/github/github-mcp-server:latest", "github"),
        ("npx @other/mcp-server-git", None),
        ("node server.js mcp-server-git", None),
    ],
)
def test_a_server_is_recognised_only_by_the_program_that_was_named(command, labels):
    assert recognise(Upstream(command=command.split())) == labels


def test_the_example_policy_loads_and_names_only_labelled_tools():
    example = load_policy(str(ROOT / "policies" / "examples" / "several-servers.toml")).policy
    for rule in example.rules.values():
        for name in rule.tools:
            upstream, tool = re.split("__", name)
            assert tool in shipped(example.upstreams[upstream].labels)
