"""The MCP server: every transport's requests meet the guards here."""

from collections.abc import Callable
from typing import Any

from mcp import MCPError
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types import INVALID_PARAMS, CallToolRequestParams, PaginatedRequestParams
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from portvakt.middleware.call import Request
from portvakt.middleware.fence import INSTRUCTIONS
from portvakt.protocol.changes import Changes
from portvakt.protocol.host import McpHost, RefusalError, result_of
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller
from portvakt.version import __version__
from portvakt_policies.vocabulary import Json

RequestContext = ServerRequestContext[Any, Any]
CallerOf = Callable[[RequestContext], Caller]
FRESH = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
"""What a caller may see can change at any moment, so nothing is to be cached."""


def build_server(runtime: Runtime, caller_of: CallerOf) -> tuple[Server[Any], Changes]:
    async def list_tools(context: RequestContext, _: PaginatedRequestParams) -> Json:
        changes.follow(context)
        tools = await runtime.list_tools(caller_of(context))
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            for tool in tools:
                # Before 2026-07-28 a structured result is always an object.
                if "outputSchema" in tool and tool["outputSchema"].get("type") != "object":
                    del tool["outputSchema"]
        return {"tools": tools} | FRESH

    async def call_tool(context: RequestContext, params: CallToolRequestParams) -> Json:
        host = McpHost(context, caller_of(context))
        request = Request(host.caller, params.name, params.arguments, host.client, host)
        if runtime.configuration.offered:
            return result_of(
                await changes.conversations.call(host, request), context.protocol_version
            )
        return result_of(await runtime.call(request), context.protocol_version)

    async def record_malformed(ctx: RequestContext, call_next: CallNext) -> HandlerResult:
        """The SDK refuses some calls before any handler sees them. They too need a record."""
        try:
            return await call_next(ctx)
        except (ValidationError, MCPError) as error:
            if ctx.method != "tools/call" or isinstance(error, RefusalError):
                raise
            params = ctx.params or {}
            why = "tools/call needs a tool's name as text, and its arguments as an object."
            fault = why if isinstance(error, ValidationError) else error.message
            name = str(params.get("name", ""))
            await runtime.call(Request(caller_of(ctx), name, params.get("arguments"), fault=fault))
            if isinstance(error, ValidationError):
                raise MCPError(INVALID_PARAMS, why) from None
            raise

    server: Server[Any] = Server("portvakt", version=__version__, instructions=INSTRUCTIONS)
    server.add_request_handler("tools/list", PaginatedRequestParams, list_tools)
    server.add_request_handler("tools/call", CallToolRequestParams, call_tool)
    # The SDK's tracing costs a tenth of a small call, even with nobody listening.
    server.middleware[:] = [record_malformed]
    changes = Changes(runtime, server)
    return server, changes
