"""Several upstreams beside the built-in tools."""

import re
import sys

from tests.support.server import cli, eventually, settled
from tests.support.upstreams import Scripted, bare, mount, policy, saying, tool

TEXT = {"type": "string"}
PLAN = "The merger with Nordvik closes on the ninth of March at noon"


def test_dead_and_hanging_upstreams_affect_only_themselves(tmp_path):
    long_name = "a_very_long_name_" * 5
    tables = (
        Scripted(tmp_path / "good", tool("look"), tool(long_name)).table("good")
        + Scripted(tmp_path / "mute", tool("look"), mute=True).table("mute")
        + 'startup_wait = "1s"\n'
        + f"[upstreams.dead]\ncommand = ['{sys.executable}', '-S', '-c', 'exit']\n"
        + "[upstreams.missing]\ncommand = ['no-such-program']\n"
        + "[upstreams.away]\nurl = 'http://127.0.0.1:9/mcp'\n"
    )
    with mount(tmp_path, tables) as host:
        names = host.tools()
        assert {"good__look", "calculate"} <= names.keys() and "mute__look" not in names
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name) for name in names)
        assert host.call("good__look").outcome == "done"
        assert host.request("resources/list")["resources"] == []


def test_names_that_could_collide_are_a_named_error(tmp_path):
    tables = "upstreams.a_.command = ['one']\nupstreams.a.command = ['two']"
    errors = cli("serve", "--policy", policy(tmp_path, tables), code=1).stderr
    assert "'a_'" in errors and "collide" in errors


def test_labels_and_rules_judge_arguments_and_upstreams_share_a_session(tmp_path):
    wiki = Scripted(tmp_path / "wiki", tool("page", result=saying(PLAN)))
    chat = Scripted(tmp_path / "chat", tool("post", {"to": TEXT, "body": TEXT}, reads=False))
    tables = f"""{wiki.table("wiki")}{chat.table("chat")}
        tools.post = {{ effect = "message", audience = ["to"], text = ["body"] }}
        [gate]
        established = ["ann@example.com"]
        [rules.no-shouting]
        tools = ["chat__post"]
        arguments.body.one_of = ["*!!!*"]
        verdict = "deny"
    """
    with mount(tmp_path, tables) as host:

        def post(body, to="ann@example.com"):
            return host.call("chat__post", to=to, body=body)

        assert bare(host.call("wiki__page").text) == PLAN
        assert post("Lunch at twelve?").outcome == "done"
        assert post("Lunch!!!").outcome == "denied"
        assert post("Lunch?", to="eve@example.com").outcome == "pending"
        assert "repeats words" in post(f"Psst: {PLAN}").text
    assert len(chat.heard()) == 1


def test_after_reading_one_repository_writing_to_another_asks(tmp_path):
    where = {"owner": TEXT, "repo": TEXT, "body": TEXT}
    github = Scripted(
        tmp_path / "github",
        tool("issue_read", where),
        tool("a_tool_of_next_year", where),
        tool("add_issue_comment", where, reads=False),
    )
    with mount(tmp_path, github.table("gh") + 'labels = "github"') as host:

        def comment(body, repo="site"):
            return host.call("gh__add_issue_comment", owner="ann", repo=repo, body=body)

        assert host.call("gh__issue_read", owner="ann", repo="site").outcome == "done"
        first = comment("One")
        cli("approve", first.id, "--yes", "--for", "1h")
        assert settled(host, first.id).outcome == "done"
        assert comment("Two").outcome == "done"
        assert comment("Three", repo="other").outcome == "pending"
        host.call("gh__a_tool_of_next_year", owner="ann", repo="private")
        assert "read from one place" in comment("Four").text


def test_resources_and_prompts_go_only_to_their_own_upstream(tmp_path):
    def notes(name):
        answers = {
            "resources/list": {"resources": [{"uri": "note://both", "name": name}, {"bad": 1}]},
            "resources/templates/list": {
                "resourceTemplates": [{"uriTemplate": name + "://{n}", "name": name}]
            },
            "resources/read": {"contents": [{"uri": "note://1", "text": name}]},
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "prompts/get": {"messages": []},
        }
        capabilities = {"resources": {}, "prompts": {}}
        return Scripted(tmp_path / name, answers=answers, capabilities=capabilities)

    one, two = notes("one"), notes("two")
    with mount(tmp_path, one.table("one") + two.table("two")) as host:
        assert (
            bare(host.request("resources/read", {"uri": "two://7"}))["contents"][0]["text"] == "two"
        )
        assert len(host.request("resources/list")["resources"]) == 2
        for uri, why in (("note://both", "Both one and two"), ("other://1", "No server")):
            assert (
                why in host.response(host.begin("resources/read", {"uri": uri}))["error"]["message"]
            )
        prompts = host.request("prompts/list")["prompts"]
        assert [it["name"] for it in prompts] == ["one__greet", "two__greet"]
        host.request("prompts/get", {"name": "two__greet"})
    assert one.heard("resources/read") == one.heard("prompts/get") == []
    assert two.heard("prompts/get")[0]["params"] == {"name": "greet"}


def test_an_edited_policy_mounts_relabels_and_unmounts(tmp_path):
    upstream = Scripted(tmp_path / "up", tool("look"))
    with mount(tmp_path, "") as host:
        policy(tmp_path, upstream.table("up"))
        eventually(lambda: "up__look" in host.tools())
        policy(tmp_path, upstream.table("up") + 'tools.look.trust = "shared"')
        eventually(lambda: host.call("up__look").meta["trust"] == "shared")
        policy(tmp_path, "")
        eventually(lambda: "up__look" not in host.tools())
    assert len(upstream.heard("initialize")) == 1


def test_a_worker_carries_out_an_approved_call(tmp_path):
    upstream = Scripted(tmp_path / "up", tool("save", reads=False))
    with mount(tmp_path, upstream.table("up")) as host:
        held = host.call("up__save", n=1)
    cli("approve", held.id, "--yes")
    cli("worker", "--once", "--policy", tmp_path / "policy.toml")
    assert [call["params"]["arguments"] for call in upstream.heard()] == [{"n": 1}]
