import json
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portvakt.harness import PORTVAKT, Called, Connection
from portvakt.protocol import frames
from portvakt.protocol.frames import BadFrame
from tests.support.server import cli, eventually, rows, start, unfenced

ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "modern", "version": "1"},
}
SUM = {"name": "calculate", "arguments": {"expression": "1+1"}}


def call_frame(request_id, params):
    return json.dumps(
        {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}
    )


def test_bad_requests_get_an_error_and_a_record_and_the_server_goes_on():
    huge = {"name": "calculate", "arguments": {"expression": "1" * frames.MAX_FRAME_BYTES}}
    deep = call_frame("deep", {"name": "calculate", "arguments": "HERE"})
    bad = [
        (None, b"{not json", "not JSON"),
        (None, b"\xff\xfe", "not JSON"),
        (None, b"[]", "one JSON object"),
        ("no-method", b'{"jsonrpc":"2.0","id":"no-method"}', "not JSON-RPC"),
        ("list", call_frame("list", []).encode(), "not JSON-RPC"),
        ("no-name", call_frame("no-name", {}).encode(), "needs a tool's name"),
        ("text", call_frame("text", SUM | {"arguments": "x"}).encode(), "as an object"),
        ("huge", call_frame("huge", huge).encode(), "over 32 MiB"),
        ("deep", deep.replace('"HERE"', "[" * 5000 + "]" * 5000).encode(), "nesting limit"),
    ]
    with start() as server:
        for request_id, line, cause in bad:
            server.send(line)
            assert cause in server.response(request_id)["error"]["message"]
        unknown = server.call("calculat")
        assert unknown.outcome == "invalid" and "Did you mean 'calculate'" in unknown.text
        assert server.call("calculate", expression="1+1").text == "2"
    assert len(rows("audit", "list", "--outcome=invalid")) == len(bad) + 1
    cli("audit", "verify")


def test_no_call_is_served_before_the_handshake_or_in_another_generation():
    with Connection([*PORTVAKT, "serve"]) as server:
        assert "error" in server.response(server.begin("tools/call", SUM))
        server.initialize()
        assert "error" in server.response(server.begin("tools/call", SUM | {"_meta": ENVELOPE}))


def test_a_shortcut_answers_as_the_sdk_does():
    with Connection([*PORTVAKT, "serve"]) as server:
        first, second = (server.request("tools/call", SUM | {"_meta": ENVELOPE}) for _ in range(2))
        assert "error" in server.response(server.begin("tools/call", SUM))
    calls = [result["_meta"]["portvakt"].pop("call") for result in (first, second)]
    assert first == second
    assert [row["client"] for row in rows("audit", "list") if row["call"] in calls] == [
        "modern 1"
    ] * 2


def test_many_requests_at_once_are_all_answered_and_recorded(tmp_path):
    for number in range(600):
        (tmp_path / str(number)).write_text(f"file {number}")
    with start(tmp_path) as server:
        reads = ({"name": "read_text_file", "arguments": {"path": str(n)}} for n in range(600))
        server.send("\n".join(call_frame(f"r{n}", it) for n, it in enumerate(reads)).encode())
        results = [Called(server.result(f"r{number}")) for number in range(600)]
    assert [unfenced(it.text) for it in results] == [f"file {number}" for number in range(600)]
    assert {it.id for it in results} <= {row["call"] for row in rows("audit", "list", "--all")}
    cli("audit", "verify")


def test_a_client_that_reads_late_gets_every_large_reply_whole(tmp_path):
    (tmp_path / "long").write_text(text := "ø line\n" * 7000, encoding="utf-8")
    with start(tmp_path) as server:
        read = {"name": "read_text_file", "arguments": {"path": "long"}}
        requests = [server.begin("tools/call", read) for _ in range(40)]
        server.begin(
            "tools/call", {"name": "write_file", "arguments": {"path": "b", "content": ""}}
        )
        eventually((tmp_path / "b").exists)
        assert {unfenced(Called(server.result(it)).text) for it in requests} == {text}


@pytest.mark.parametrize("through", ["pipe", "file"])
def test_requests_before_the_end_of_input_are_answered_in_utf_8(tmp_path, through):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "script", "version": "1"}
    write = {"name": "write_file", "arguments": {"path": "a", "content": "Bäcker 😅"}}
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
        json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json.dumps(json.loads(call_frame(1, write)), ensure_ascii=False),
        call_frame(2, SUM),
    ]
    (source := tmp_path / "in").write_bytes("\r\n".join(lines).encode())
    command = [*PORTVAKT, "serve", str(tmp_path)]
    options = {"env": os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}, "cwd": os.sep, "check": True}
    if through == "pipe":
        output = subprocess.run(
            command, input=source.read_bytes(), capture_output=True, **options
        ).stdout
    else:
        with source.open("rb") as incoming, (tmp_path / "out").open("wb") as outgoing:
            subprocess.run(command, stdin=incoming, stdout=outgoing, **options)
        output = (tmp_path / "out").read_bytes()
    replies = {reply["id"]: reply["result"] for reply in map(json.loads, output.splitlines())}
    assert (Called(replies[1]).outcome, Called(replies[2]).text) == ("done", "2")
    assert (tmp_path / "a").read_text(encoding="utf-8") == "Bäcker 😅"


@given(st.lists(st.binary(max_size=30).map(lambda line: line.replace(b"\n", b"."))), st.data())
def test_lines_come_out_the_same_however_the_stream_is_cut(lines, data):
    stream = b"\n".join(lines)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(stream)))) | {0, len(stream)})
    splitter = frames.Splitter(limit=20)
    chunks = [stream[a:b] for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    found = [frame for chunk in [*chunks, b""] for frame in splitter.feed(chunk)]
    expected = [
        None if len(line) > 20 else line for line in lines if line.strip() or len(line) > 20
    ]
    assert [None if isinstance(frame, BadFrame) else frame for frame in found] == expected


@given(st.binary() | st.text('{}[]",:0-9eE.id \\u').map(str.encode))
def test_any_line_is_an_object_or_a_refusal_that_can_be_sent(line):
    frame = frames.parse(line)
    sent = frames.encode(frame._asdict() if isinstance(frame, BadFrame) else frame)
    assert sent.count(b"\n") == 1 and isinstance(json.loads(sent), dict)
