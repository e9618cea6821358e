"""A server on the SDK, over HTTP. It wants `Authorization: Bearer letmein`."""

import os
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ToolAnnotations
from starlette.responses import Response

server = MCPServer("remote", log_level="ERROR")
reads = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=reads)
async def add(a: int, b: int, context: Context) -> int:
    await context.report_progress(1, 2, "half")
    return a + b


@server.tool(annotations=reads, structured_output=False)
def large() -> str:
    return "word " * 1_000_000


@server.tool()
def crash() -> str:
    os._exit(3)


inner = server.sse_app() if "sse" in sys.argv else server.streamable_http_app()


async def app(scope, receive, send):
    if scope["type"] == "http" and (b"authorization", b"Bearer letmein") not in scope["headers"]:
        return await Response(status_code=401)(scope, receive, send)
    return await inner(scope, receive, send)


uvicorn.run(app, port=int(sys.argv[1]), log_level="critical")
