import os

from portvakt.configuration import Configuration, Options
from portvakt.home import Home
from portvakt_policies.built_in import PERMISSION_OF
from tests.support.server import eventually, rows, start

RULES = """
extends = "desktop"

[rules.no-payroll]
paths = ["payroll"]
verdict = "deny"
message = "Payroll is private."

[rules.no-weather]
tools = ["get_weather"]
verdict = "deny"

[rules.letters]
tools = ["read_text_file"]
paths = ["*.letter"]
verdict = "ask"
"""


def test_rules_judge_real_paths_and_hide_what_they_always_deny(tmp_path):
    (tmp_path / "payroll").mkdir()
    (tmp_path / "payroll" / "may.txt").write_text("wages")
    (tmp_path / "a.letter").write_text("wages")
    (tmp_path / "shortcut").symlink_to(tmp_path / "payroll" / "may.txt")
    (policy := tmp_path / "policy.toml").write_text(RULES)
    with start(tmp_path, "--policy", policy) as server:
        assert "get_weather" not in server.tools()
        assert server.call("get_weather", place="Oslo").outcome == "denied"
        through_link = server.call("read_text_file", path="shortcut")
        assert through_link.outcome == "denied" and "Payroll is private." in through_link.text
        assert server.call("read_text_file", path="a.letter").outcome == "pending"
        for way_round in (
            server.call("search_text", path=".", pattern="wage"),
            server.call("read_multiple_files", paths=["a.letter"]),
            server.call("read_multiple_files", paths=["payroll/may.txt"]),
        ):
            assert way_round.outcome != "invalid" and "wages" not in way_round.text
        assert server.call("move_file", source="payroll", destination="open").outcome == "denied"


def test_a_changed_policy_takes_effect_and_a_broken_one_does_not(tmp_path):
    (policy := tmp_path / "policy.toml").write_text('extends = "desktop"')
    with start("--policy", policy) as server:
        notices = []
        server.on_message = notices.append
        assert "get_weather" in server.tools()
        policy.write_text(RULES)
        eventually(lambda: "get_weather" not in server.tools())
        policy.write_text(RULES.replace("verdict", "verdikt"))
        alert = eventually(lambda: rows("alerts"))[0]
        assert alert["signal"] == "broken_policy"
        assert server.call("get_weather", place="Oslo").outcome == "denied"
    assert [it["method"] for it in notices] == ["notifications/tools/list_changed"]
    assert len(rows("audit", "list", "--tool=policy.load")) == 1


def test_the_table_of_built_in_tools_is_true():
    built = Configuration(Options("full"), Home.find(), os.environ).tools
    needing_set_up = {"list_mail", "read_mail", "open_console"}
    assert {name: tool.permission for name, tool in built.items() if tool.permission} == {
        name: permission for name, permission in PERMISSION_OF.items() if name not in needing_set_up
    }
