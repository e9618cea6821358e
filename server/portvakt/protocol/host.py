"""A request's host, as the guards see it, in either protocol generation."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple, get_args

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS, is_version_at_least
from pydantic import BaseModel, ConfigDict, ValidationError

from portvakt.middleware.call import Answer, Form, Reply
from portvakt.middleware.tag import INCOMPLETE
from portvakt.sessions.session import Caller
from portvakt_policies.vocabulary import Json

_QUESTION = "portvakt_approval"
REFUSAL = "portvakt/refusal"
"""In `_meta`: the code and data with which an upstream refused the request."""
_ASKABLE = {"elicitation", "sampling", "roots"}
_FOR_THE_HOST = (types.MISSING_REQUIRED_CLIENT_CAPABILITY, types.URL_ELICITATION_REQUIRED)
"""Errors that the host has to act on. Any other is a result, for the model to read."""
_FIRST_REVISION_WITH = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


class Question(NamedTuple):
    """For a host that answers by calling again."""

    state: str
    requests: Json


class RefusalError(MCPError):
    """A reply that is on record, as a protocol error."""

    def __init__(self, reply: Reply) -> None:
        ours = types.INTERNAL_ERROR if reply.outcome == "failed" else types.INVALID_PARAMS
        theirs = (reply.meta or {}).get(REFUSAL, {})
        data = theirs["data"] if isinstance(theirs.get("data"), dict) else {}
        mark = {"portvakt": reply.to_wire()["_meta"]["portvakt"]}
        super().__init__(theirs.get("code", ours), reply.text, data | mark)


class _AsItCame(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)


class McpHost:
    __slots__ = ("by_retry", "caller", "context", "current", "may_ask")

    def __init__(self, context: ServerRequestContext[Any, Any], caller: Caller) -> None:
        self.context, self.caller = context, caller
        self.current = context
        """The latest of the requests that make up this call."""
        self.may_ask = True
        self.by_retry: Callable[[Json], Awaitable[Json]] | None = None

    @property
    def is_live(self) -> bool:
        """Whether its revision lets us send it requests."""
        return self.context.protocol_version not in MODERN_PROTOCOL_VERSIONS

    @property
    def is_reachable(self) -> bool:
        return self.context.session.can_send_request

    @property
    def capabilities(self) -> Json:
        """What it can be asked for."""
        params = self.context.params or {}
        if self.context.method == "initialize":
            offered = params.get("capabilities")
        elif known := self.context.session.client_capabilities:
            offered = known.model_dump(by_alias=True, exclude_none=True, include=_ASKABLE)
        else:
            offered = None
        return offered if isinstance(offered, dict) else {}

    @property
    def client(self) -> str:
        parameters = self.context.session.client_params
        if parameters is None:
            return ""
        return f"{parameters.client_info.name} {parameters.client_info.version}"

    @property
    def asks(self) -> Literal["never", "live", "by-retry"]:
        capabilities = self.context.session.client_capabilities
        offer = capabilities.elicitation if capabilities else None
        if not self.may_ask or offer is None or (offer.form is None and offer.url is not None):
            return "never"
        if not self.is_live:
            return "by-retry"
        return "live" if self.is_reachable else "never"

    @property
    def answered(self) -> tuple[str, Answer] | None:
        parameters = self.context.params or {}
        response = (parameters.get("inputResponses") or {}).get(_QUESTION)
        if not isinstance(response, dict):
            return None
        answer = Answer(str(response.get("action")), response.get("content") or {})
        return str(parameters.get("requestState") or ""), answer

    async def ask(self, form: Form) -> Answer | None:
        try:
            result = await self.context.session.elicit_form(
                form.message, form.schema, self._request_id
            )
        except (MCPError, ValidationError):
            return None
        return Answer(result.action, dict(result.content or {}))

    async def progress(self, done: float, total: float | None, message: str | None) -> None:
        await self.current.session.report_progress(done, total, message)

    async def log(self, params: Json) -> None:
        session, level = self.current.session, params.get("level")
        if not self.is_live:
            wanted = ((self.current.params or {}).get("_meta") or {}).get(types.LOG_LEVEL_META_KEY)
            if wanted is None:
                return  # Such a host opts in, request by request.
            levels = get_args(types.LoggingLevel)
            if {level, wanted} <= {*levels} and levels.index(level) < levels.index(wanted):
                return
        with suppress(ValidationError):
            notice = types.LoggingMessageNotification.model_validate({"params": params})
            await session.send_notification(notice, self._request_id)

    @property
    def _request_id(self) -> types.RequestId | None:
        """None once the request is over, so that messages take the connection's own channel."""
        over = self.is_live and not self.current.session.can_send_request
        return None if over else self.current.request_id

    async def relay(self, requests: Json) -> Json:
        """Put another server's requests to the host. Both are keyed, and in wire form."""
        if self.by_retry is not None:
            return await self.by_retry(requests)
        metadata = ServerMessageMetadata(related_request_id=self._request_id)
        answers = {}
        for key, request in requests.items():
            asked: Any = _AsItCame.model_validate(request)
            try:
                answer = await self.current.session.send_request(asked, _AsItCame, None, metadata)
            except ValidationError:
                raise MCPError(types.INTERNAL_ERROR, "The host's answer is malformed.") from None
            answers[key] = answer.model_dump()
        return answers


def question_result(question: Question) -> Json:
    return {
        "resultType": "input_required",
        "inputRequests": question.requests,
        "requestState": question.state,
    }


def result_of(reply: Reply | Question, revision: str) -> Json:
    if isinstance(reply, Question):
        return question_result(reply)
    wire = reply.to_wire()
    if reply.question is not None:
        ticket, form = reply.question
        asked = {"mode": "form", "message": form.message, "requestedSchema": form.schema}
        requests = {_QUESTION: {"method": "elicitation/create", "params": asked}}
        return question_result(Question(ticket, requests)) | {"_meta": wire["_meta"]}
    if reply.meta:
        if reply.meta.get(REFUSAL, {}).get("code") in _FOR_THE_HOST:
            raise RefusalError(reply)
        wire["isError"] |= INCOMPLETE in reply.meta
    if not isinstance(reply.data, dict) and revision not in MODERN_PROTOCOL_VERSIONS:
        wire.pop("structuredContent", None)
    if reply.blocks:
        wire["content"] = [block_for(revision, block) for block in wire["content"]]
    wire["resultType"] = "complete"
    return wire


def block_for(revision: str, block: Json) -> Json:
    """A kind of block that the host's revision lacks, as one that it has."""
    first = _FIRST_REVISION_WITH.get(block["type"])
    if first is None or is_version_at_least(revision, first):
        return block
    if block["type"] == "audio":
        sound = {"uri": "audio:result", "mimeType": block["mimeType"], "blob": block["data"]}
        return {"type": "resource", "resource": sound}
    return {"type": "text", "text": json.dumps(block, ensure_ascii=False)}
