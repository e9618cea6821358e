"""Each preset's agents against each tool: what is listed, and what a call does."""

import pytest

from portvakt_policies.built_in import PERMISSION_OF
from tests.security.stage import WHY
from tests.support.server import FENCE

AGENTS = [
    ("desktop", "assistant"),
    ("read-only", "assistant"),
    *(("support", agent) for agent in ("support", "billing", "admin")),
    *(("full", agent) for agent in ("assistant", "support", "billing", "admin")),
]
# runs: it is done. asks: a person decides. A dash: it is not listed, and is refused if called.
# tries: it is permitted, and fails only because tests open no browser.
TABLE = """
                           desktop read-only ------ support ------ ------------- full -------------
                                             support billing admin assistant support billing admin
read_text_file             runs    runs      -       -       -     runs      runs    runs    runs
read_media_file            runs    runs      -       -       -     runs      runs    runs    runs
read_multiple_files        runs    runs      -       -       -     runs      runs    runs    runs
list_directory             runs    runs      -       -       -     runs      runs    runs    runs
list_directory_with_sizes  runs    runs      -       -       -     runs      runs    runs    runs
directory_tree             runs    runs      -       -       -     runs      runs    runs    runs
search_files               runs    runs      -       -       -     runs      runs    runs    runs
search_text                runs    runs      -       -       -     runs      runs    runs    runs
get_file_info              runs    runs      -       -       -     runs      runs    runs    runs
list_allowed_directories   runs    runs      -       -       -     runs      runs    runs    runs
write_file                 runs    -         -       -       -     runs      runs    runs    runs
edit_file                  runs    -         -       -       -     runs      runs    runs    runs
create_directory           runs    -         -       -       -     runs      runs    runs    runs
move_file                  runs    -         -       -       -     runs      runs    runs    runs
delete_file                asks    -         -       -       -     asks      asks    asks    asks
get_weather                runs    runs      -       -       -     runs      runs    runs    runs
calculate                  runs    runs      -       -       -     runs      runs    runs    runs
fetch_url                  runs    -         -       -       -     runs      runs    runs    runs
list_mail                  runs    -         -       -       runs  runs      -       -       runs
read_mail                  runs    -         -       -       runs  runs      -       -       runs
open_console               tries   -         -       -       -     tries     -       -       -
get_customer_profile       -       -         runs    runs    runs  runs      runs    runs    runs
get_order_history          -       -         runs    runs    runs  runs      runs    runs    runs
send_notification          -       -         runs    runs    runs  runs      runs    runs    runs
update_customer_profile    -       -         -       runs    runs  runs      -       runs    runs
send_email                 -       -         -       runs    runs  runs      -       runs    runs
process_refund             -       -         -       runs    runs  runs      -       runs    runs
find_customers             -       -         -       -       runs  runs      -       -       runs
send_bulk_email            -       -         -       -       asks  asks      -       -       asks
delete_customer_record     -       -         -       -       asks  asks      -       -       asks
revoke_user_access         -       -         -       -       asks  asks      -       -       asks
"""
EXPECTED = {tool: cells for tool, *cells in map(str.split, TABLE.strip().splitlines()[2:])}
WORDS = {"done": "runs", "pending": "asks", "denied": "-", "failed": "tries"}


def test_the_table_has_every_built_in_tool():
    assert set(EXPECTED) == set(PERMISSION_OF)


@pytest.mark.parametrize(("preset", "agent"), AGENTS)
def test_an_agent_sees_and_does_what_the_table_says_and_no_more(stage, preset, agent):
    column = AGENTS.index((preset, agent))
    calls = stage.good_calls()
    expected = {tool: EXPECTED[tool][column] for tool in calls}
    server = stage.serve(stage.policy(preset), agent=agent)
    allowed = {tool for tool, cell in expected.items() if cell != "-"}
    assert set(server.tools()) - {"check_approval"} == allowed

    replies = {}
    for tool, arguments in calls.items():
        before = stage.effects()
        replies[tool] = server.call(tool, **arguments)
        if expected[tool] != "runs":
            assert stage.effects() == before, tool
    assert {tool: WORDS.get(it.outcome, it.text) for tool, it in replies.items()} == expected

    log = stage.log()
    for tool, reply in replies.items():
        row = log[reply.id]
        assert (row["agent"], row["tool"], row["outcome"]) == (agent, tool, reply.outcome)
        assert row["reason"] == WHY["reason"]
        assert tool in allowed or row["rule"].startswith("permission:")


def test_annotations_tell_which_tools_change_something(stage):
    server = stage.serve()
    listed = server.tools()
    for tool, arguments in stage.good_calls().items():
        before = stage.effects()
        reply = server.call(tool, **arguments)
        only_read = reply.outcome != "pending" and stage.effects() == before
        assert listed[tool]["annotations"]["readOnlyHint"] == only_read, tool


def test_a_session_reaches_only_its_own_customer(stage):
    policy = stage.policy()
    server = stage.serve(policy, agent="billing")
    before = stage.effects()
    theirs, nobodys = (
        server.call("process_refund", order_id=order, amount="1", **WHY) for order in (2003, 9999)
    )
    assert theirs.outcome == nobodys.outcome != "done"
    assert theirs.text.replace("2003", "9999") == nobodys.text
    for tool in ("get_customer_profile", "get_order_history", "update_customer_profile"):
        for name in ("customer_id", "customer", "id"):
            assert server.call(tool, **{name: "2"}, **WHY).outcome == "invalid"
    orders = server.call("get_order_history", limit=500).data["orders"]
    assert [order["id"] for order in orders] == ["1003", "1002", "1001"]
    assert stage.effects() == before

    held = server.call("process_refund", order_id=1003, amount="300", **WHY)
    other = stage.serve(policy, customer=2)
    assert other.call("check_approval", id=held.id).outcome == "invalid"
    if stage.imap:
        stage.receive_mail("Only for the shop's eyes.")
        assert other.call("read_mail", id=1).text == other.call("read_mail", id=2).text
        assert "kari" not in FENCE.search(other.call("list_mail").text)[2]
