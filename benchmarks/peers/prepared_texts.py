"""A server that does next to nothing, so that what stands in front of it can be timed."""

import json
import sys
from pathlib import Path

TOOL = {
    "name": "read_note",
    "description": "Read a note.",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}
NOTES = {
    str(path): json.dumps(
        {"content": [{"type": "text", "text": path.read_text("utf-8")}]}, ensure_ascii=False
    ).encode()
    for path in Path(sys.argv[1]).iterdir()
}


def answer(method: str, params: dict) -> bytes:
    if method == "tools/call":
        return b'"result":' + NOTES[params["arguments"]["path"]]
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "notes", "version": "1"},
    }
    result = {"initialize": hello, "tools/list": {"tools": [TOOL]}, "ping": {}}.get(method)
    if result is None:
        return b'"error":{"code":-32601,"message":"Method not found"}'
    return b'"result":' + json.dumps(result).encode()


for request in map(json.loads, sys.stdin.buffer):
    if "id" in request:
        body = answer(request["method"], request.get("params", {}))
        request_id = json.dumps(request["id"]).encode()
        sys.stdout.buffer.write(b'{"jsonrpc":"2.0","id":%b,%b}\n' % (request_id, body))
        sys.stdout.buffer.flush()
