"""MCP over Streamable HTTP, in both protocol generations.

The SDK's server does the work. Its HTTP transport is not used, because that ties an older host's
session to one process, and turns requests away without leaving us anything to record.
"""

from contextlib import suppress
from typing import Any

import anyio
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared import inbound
from mcp.shared.inbound import InboundLadderRejection as Rejection
from mcp_types import (
    DEFAULT_NEGOTIATED_VERSION,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PROTOCOL_VERSION_META_KEY,
    jsonrpc_message_adapter,
)
from mcp_types.methods import validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError

from portvakt.protocol import frames
from portvakt.protocol.frames import BadFrame
from portvakt.protocol.http_exchange import CALLER, Exchange, accepts
from portvakt.protocol.http_sessions import Conversation, Conversations, new_session_id
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller
from portvakt.team.door import Visit
from portvakt.team.metrics import Metrics
from portvakt.team.web import Refusal
from portvakt_policies.vocabulary import Json

_SESSION = "mcp-session-id"
_REVISION = inbound.MCP_PROTOCOL_VERSION_HEADER


def caller_of(context: ServerRequestContext[Any, Any]) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.scope[CALLER]
    return caller


class Endpoint:
    def __init__(
        self, runtime: Runtime, server: Server[Any], metrics: Metrics, *, traced: bool = False
    ) -> None:
        self._runtime, self._server, self._metrics = runtime, server, metrics
        self._conversations = Conversations()
        self._streams: set[Exchange] = set()
        if traced:
            server.middleware[:0] = Server("with the default middleware").middleware

    def end_streams(self) -> None:
        for exchange in self._streams:
            exchange.work.cancel()

    async def __call__(self, visit: Visit) -> None:
        method, headers = visit.scope["method"], visit.headers
        older = headers.get(_REVISION, DEFAULT_NEGOTIATED_VERSION) in HANDSHAKE_PROTOCOL_VERSIONS
        if method == "POST":
            await self._post(visit, older)
        elif method == "GET" and older and _SESSION in headers:
            await self._listen(visit, self._conversation(visit))
        elif method == "DELETE" and older and _SESSION in headers:
            self._conversation(visit).end()
            await Exchange(visit, {}, None).finish(None)
        else:
            # Hosts try GET to see whether there is a stream, so this is no refusal to record.
            why = "Send MCP messages by POST. GET and DELETE need an Mcp-Session-Id."
            answer = Refusal(405, "wrong_method", why, {"allow": "POST"}).response()
            await answer(visit.scope, visit.receive, visit.send)

    def _conversation(self, visit: Visit) -> Conversation:
        if (session_id := visit.headers.get(_SESSION)) is not None:
            return self._conversations.get(visit.caller, session_id)
        return Conversation(visit.headers.get(_REVISION, DEFAULT_NEGOTIATED_VERSION))

    async def _post(self, visit: Visit, older: bool) -> None:
        kind = visit.headers.get("content-type", "").partition(";")[0]
        if kind.strip().lower() != "application/json":
            raise Refusal(415, "wrong_type", "Send Content-Type: application/json.")
        if not accepts(visit.headers, "application/json"):
            why = "Send Accept: application/json, text/event-stream."
            raise Refusal(406, "not_acceptable", why)
        frame = _parse(visit.body)
        if isinstance(frame, BadFrame):
            await _reject(visit, frame.id, Rejection(frame.code, frame.message))
        elif not older or _has_envelope(frame):
            await self._serve_modern(visit, frame)
        elif frame.get("method") == "initialize" and "id" in frame:
            await self._shake_hands(visit, frame)
        else:
            await self._serve_older(visit, frame, self._conversation(visit))

    async def _shake_hands(self, visit: Visit, frame: Json) -> None:
        conversation = Conversation(DEFAULT_NEGOTIATED_VERSION)
        exchange = Exchange(visit, frame, conversation)
        runner = self._runner(conversation.connection)
        runner.init_options = self._server.create_initialization_options(
            NotificationOptions(True, True, True)
        )
        answer = await self._answer(runner, exchange, frame)
        if "result" in answer:
            revision = answer["result"]["protocolVersion"]
            session_id = new_session_id(visit.caller, revision, frame["params"])
            exchange.headers.append((_SESSION.encode(), session_id.encode()))
        await exchange.finish(answer)

    async def _serve_older(self, visit: Visit, frame: Json, conversation: Conversation) -> None:
        exchange = Exchange(visit, frame, conversation)
        runner = self._runner(conversation.connection)
        if "method" not in frame:
            conversation.take_answer(frame)
        elif "id" not in frame:
            params = frame.get("params")
            if frame["method"] == "notifications/cancelled":
                conversation.cancel((params or {}).get("requestId"))
            await runner.on_notify(exchange, frame["method"], params)
        else:
            conversation.running[frame["id"]] = exchange
            try:
                answer = await self._answer(runner, exchange, frame)
            finally:
                conversation.running.pop(frame["id"], None)
            return await exchange.finish(answer)
        return await exchange.finish(None, 202)

    async def _serve_modern(self, visit: Visit, frame: Json) -> None:
        exchange = Exchange(visit, frame, None)
        if "id" not in frame:
            # This generation has no notifications for a server: hanging up is what cancels.
            revision = visit.headers.get(_REVISION, "")
            if unsupported := inbound.unsupported_protocol_version_rejection(revision):
                return await _reject(visit, None, unsupported)
            return await exchange.finish(None, 202)
        route = self._route(visit, frame)
        if isinstance(route, Rejection):
            return await _reject(visit, frame["id"], route)
        exchange.endless = frame["method"] == "subscriptions/listen"
        if exchange.endless and not exchange.takes_events:
            raise Refusal(406, "not_acceptable", "To listen, send Accept: text/event-stream.")
        connection = Connection.from_envelope(
            route.protocol_version, route.client_info, route.client_capabilities
        )
        answer = await self._answer(self._runner(connection), exchange, frame)
        return await exchange.finish(answer, _status(answer, frame, route.protocol_version))

    def _route(self, visit: Visit, frame: Json) -> inbound.InboundModernRoute | Rejection:
        """A gateway may have routed by the headers, so they have to agree with the body."""
        if "method" not in frame:
            return Rejection(INVALID_REQUEST, "This revision takes requests only, not responses.")
        route = inbound.classify_inbound_request(frame, headers=visit.headers)
        if frame["method"] == "tools/call" and not isinstance(route, Rejection):
            name, arguments = frame["params"].get("name"), frame["params"].get("arguments") or {}
            usable = self._runtime.configuration.access(visit.identity.session).tools
            # Only a wrapped tool can mirror its arguments in headers.
            wraps = self._runtime.configuration.offered
            if wraps and isinstance(name, str) and name in usable and isinstance(arguments, dict):
                schema = usable[name][0].definition().get("inputSchema")
                return inbound.validate_mcp_param_headers(schema, arguments, visit.headers) or route
        return route

    def _runner(self, connection: Connection) -> ServerRunner[Any]:
        return ServerRunner(self._server, connection, {})

    async def _answer(self, runner: ServerRunner[Any], exchange: Exchange, frame: Json) -> Json:
        answer = {"jsonrpc": "2.0", "id": frame["id"]}
        method, params = frame["method"], frame.get("params")
        if exchange.endless:
            self._streams.add(exchange)
        try:
            with exchange, exchange.work:
                result = await runner.on_request(exchange, method, params)
                if method == "tools/call" and (ours := result.get("_meta", {}).get("portvakt")):
                    agent = exchange.visit.identity.session.agent
                    self._metrics.count_call(agent, frame["params"]["name"], ours["outcome"])
                return answer | {"result": result}
        except Exception as error:
            return answer | {"error": modern_error_data(error).model_dump(exclude_none=True)}
        finally:
            self._streams.discard(exchange)
        if exchange.endless:
            meta = {"io.modelcontextprotocol/subscriptionId": frame["id"]}
            return answer | {"result": {"resultType": "complete", "_meta": meta}}
        return answer | {"error": {"code": INTERNAL_ERROR, "message": "The request was cancelled."}}

    async def _listen(self, visit: Visit, conversation: Conversation) -> None:
        exchange = Exchange(visit, {}, conversation)
        if not exchange.takes_events:
            raise Refusal(406, "not_acceptable", "To listen, send Accept: text/event-stream.")
        if conversation.stream is not None:
            conversation.stream.work.cancel()
        exchange.endless, conversation.stream = True, exchange
        self._streams.add(exchange)
        try:
            with exchange, exchange.work:
                await exchange.open_stream()
                await anyio.sleep_forever()
        finally:
            self._streams.discard(exchange)
            if conversation.stream is exchange:
                conversation.stream = None
        await exchange.finish(None)


def _parse(body: bytes) -> Json | BadFrame:
    frame = frames.parse(body)
    if isinstance(frame, BadFrame):
        return frame._replace(message=frame.message.replace(" a line.", " a request."))
    with suppress(ValidationError):
        jsonrpc_message_adapter.validate_python(frame, by_name=False)
        # A request with a bad id would pass for a notification, and never be answered.
        if "method" not in frame or (
            type(frame.get("id", 0)) in (int, str)
            and isinstance(frame["method"], str)
            and isinstance(frame.get("params") or {}, dict)
        ):
            return frame
    return frames.not_json_rpc(frame)


def _has_envelope(frame: Json) -> bool:
    match frame:
        case {"method": method, "id": _, "params": {"_meta": dict(meta)}}:
            return method != "initialize" and PROTOCOL_VERSION_META_KEY in meta
    return False


def _status(answer: Json, frame: Json, revision: str) -> int:
    code = answer["error"]["code"] if "error" in answer else 0
    if code in (INVALID_PARAMS, INVALID_REQUEST):
        # These mean 400 for a malformed envelope, but not when a handler raised them.
        with suppress(ValidationError):
            validate_client_request("server/discover", revision, frame["params"])
            return 200
    return inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)


async def _reject(visit: Visit, request_id: object, rejection: Rejection) -> None:
    meta = await visit.record_refusal("frame", rejection.message, "invalid")
    error = {"code": rejection.code, "message": rejection.message, "data": rejection.data or meta}
    answer = {"jsonrpc": "2.0", "id": request_id, "error": error}
    await Exchange(visit, {}, None).finish(answer, 400)
