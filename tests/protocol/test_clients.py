"""The main job, with clients that we did not write."""

import json
import os
import re
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from portvakt.harness import PORTVAKT
from portvakt_tools.weather import stand_in
from tests.support.needs import program
from tests.support.server import cli, rows, start, unfenced


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_the_sdk_client_reads_is_refused_and_leaves_a_log_that_verifies(
    tmp_path, mode, revision
):
    (tmp_path / "note.txt").write_text("Blåbær\n", encoding="utf-8")
    arguments = [*PORTVAKT[1:], "serve", str(tmp_path), "--policy=full", "--agent=support"]
    with stand_in.serve() as url:
        environment = os.environ | {"PORTVAKT_MET_URL": url}
        parameters = StdioServerParameters(
            command=sys.executable, args=[*arguments, "--customer=1"], env=environment
        )
        async with Client(parameters, mode=mode) as client:
            assert client.protocol_version == revision
            assert "<untrusted-NONCE" in client.instructions
            listed = {tool.name for tool in (await client.list_tools()).tools}
            results = [
                await client.call_tool("read_text_file", {"path": "note.txt", "reason": "To see."}),
                await client.call_tool("get_weather", {"place": "aalesund"}),
                await client.call_tool("get_order_history", {"limit": "2"}),
                await client.call_tool("process_refund", {"order_id": "1003", "amount": 1}),
                await client.call_tool("calculate", {"expression": 1}),
            ]
    read, weather, orders, *_ = results
    assert "get_order_history" in listed and "process_refund" not in listed
    assert unfenced(read.content[0].text) == "Blåbær\n"
    assert weather.structured_content["place"] == "Ålesund, Norway"
    assert len(orders.structured_content["orders"]) == 2
    told = [result.meta["portvakt"] for result in results]
    assert [meta["outcome"] for meta in told] == ["done", "done", "done", "denied", "invalid"]
    assert [result.is_error for result in results] == [False, False, False, True, True]

    logged = {row["call"]: row for row in rows("audit", "list")}
    assert [logged[meta["call"]]["outcome"] for meta in told] == [meta["outcome"] for meta in told]
    first = logged[told[0]["call"]]
    assert (first["agent"], first["customer"], first["reason"]) == ("support", "1", "To see.")
    assert first["arguments"] == {"path": "note.txt"}
    assert first["client"].startswith("mcp") and first["result"]["summary"] == "Blåbær\n"
    assert first["rule"] == "permission:files.read" and first["policy"] and first["user"]
    cli("audit", "verify")


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18"])
def test_older_revisions_are_served(tmp_path, revision):
    with start(tmp_path, revision=revision) as server:
        assert server.hello["protocolVersion"] == revision
        assert server.call("calculate", expression="6*7").text == "42"
        assert server.call("write_file", path="a", content="b").outcome == "done"


def test_the_typescript_inspector_lists_and_calls(tmp_path):
    (tmp_path / "note.txt").write_text("hello")
    entry = {"command": sys.executable, "args": [*PORTVAKT[1:], "serve", str(tmp_path)]}
    entry["env"] = {key: it for key, it in os.environ.items() if key.startswith("PORTVAKT_")}
    (config := tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"ours": entry}}))

    def inspect(*arguments):
        command = [program("mcp-inspector"), "--cli", "--config", config, "--server", "ours"]
        environment = os.environ | {"HOME": str(tmp_path)}
        return json.loads(subprocess.check_output([*command, *arguments], env=environment))

    assert "search_text" in [tool["name"] for tool in inspect("--method", "tools/list")["tools"]]
    result = inspect(
        "--method", "tools/call", "--tool-name", "read_text_file", "--tool-arg", "path=note.txt"
    )
    assert unfenced(result["content"][0]["text"]) == "hello"


def test_definitions_are_flat_short_and_truthful(tmp_path):
    with start(tmp_path, "--policy=full", "--customer=1") as server:
        tools = server.tools()
    for name, tool in tools.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        assert 0 < len(tool["description"]) < 500
        assert "reason" in tool["inputSchema"]["properties"]
        assert not re.search(r'"(\$ref|\$defs|anyOf|exclusive\w+|null)"', json.dumps(tool))
    changing = {name for name, tool in tools.items() if not tool["annotations"]["readOnlyHint"]}
    assert changing == {
        *("write_file", "edit_file", "create_directory", "move_file", "delete_file"),
        *("update_customer_profile", "send_notification", "send_email", "send_bulk_email"),
        *("process_refund", "delete_customer_record", "revoke_user_access"),
    }
