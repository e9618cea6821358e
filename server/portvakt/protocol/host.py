"""A request's host, as the guards see it, in either protocol generation."""

from typing import Any, Literal

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from portvakt.middleware.call import Answer, Form, Reply
from portvakt_policies.vocabulary import Json

_QUESTION = "portvakt_approval"


class McpHost:
    __slots__ = ("context",)

    def __init__(self, context: ServerRequestContext[Any, Any]) -> None:
        self.context = context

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
        if offer is None or (offer.form is None and offer.url is not None):
            return "never"
        if self.context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return "by-retry"
        return "live" if self.context.session.can_send_request else "never"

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
                form.message, form.schema, self.context.request_id
            )
        except (MCPError, ValidationError):
            return None
        return Answer(result.action, dict(result.content or {}))

    async def progress(self, done: float, total: float | None, message: str | None) -> None:
        await self.context.session.report_progress(done, total, message)


def result_of(reply: Reply) -> Json:
    if reply.question is None:
        return reply.to_wire() | {"resultType": "complete"}
    ticket, form = reply.question
    asked = {"mode": "form", "message": form.message, "requestedSchema": form.schema}
    return {
        "resultType": "input_required",
        "inputRequests": {_QUESTION: {"method": "elicitation/create", "params": asked}},
        "requestState": ticket,
        "_meta": reply.to_wire()["_meta"],
    }
