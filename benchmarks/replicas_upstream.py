"""The MCP server that both gateways wrap. It does next to nothing, so that they are what is timed.

Run: python replicas_upstream.py [PORT]; without a port it speaks stdio.
"""

import asyncio
import json
import re
import sys

TOOL = {
    "name": "lookup",
    "description": "Look up a note.",
    "inputSchema": {"type": "object", "properties": {"key": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}


def note(key):
    return f"Note {key}. " + "The parcel left the depot on Tuesday and arrives this week. " * 8


def answer(request):
    method, params = request.get("method"), request.get("params") or {}
    if "id" not in request:
        return b""
    if method == "tools/call":
        reply = {
            "result": {"content": [{"type": "text", "text": note(params["arguments"]["key"])}]}
        }
    elif method == "initialize":
        hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
        reply = {"result": hello | {"protocolVersion": "2025-11-25"}}
    elif method in ("tools/list", "ping"):
        reply = {"result": {"tools": [TOOL]} if method == "tools/list" else {}}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply).encode()


async def serve_connection(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            status, body = 405, b""
            if head.startswith(b"POST"):
                length = int(re.search(rb"(?i)content-length: *(\d+)", head)[1])
                body = answer(json.loads(await reader.readexactly(length)))
                status = 200 if body else 202
            writer.write(
                b"HTTP/1.1 %d OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
                % (status, len(body), body)
            )
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve_http(port):
    await (await asyncio.start_server(serve_connection, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run(serve_http(int(sys.argv[1])))
    for line in sys.stdin.buffer:
        if reply := answer(json.loads(line)):
            print(reply.decode(), flush=True)
