"""What an upstream says to the host during a call: progress, log lines and questions."""

import logging
from typing import TYPE_CHECKING, Any

from mcp import MCPError
from mcp_types import INVALID_REQUEST, LOG_LEVEL_META_KEY, METHOD_NOT_FOUND

from portvakt.middleware.tag import cleaned
from portvakt.protocol.host import McpHost
from portvakt_policies.vocabulary import Json

if TYPE_CHECKING:
    from portvakt.protocol.upstream.upstream import Upstream

logger = logging.getLogger(__name__)

_MAX_ASIDES = 20
_CAPABILITY_OF = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}


class Relay:
    __slots__ = ("_host", "_upstream", "suspect")

    def __init__(self, upstream: "Upstream", host: Any) -> None:
        self._upstream = upstream
        self._host = host if isinstance(host, McpHost) else None
        self.suspect: list[Json] = []
        """The scanner's findings in what was passed on. They count against the call's result."""

    @property
    def caller(self) -> object:
        return self._host.caller if self._host else self

    def meta(self, request_id: int, *, modern: bool) -> Json:
        """The host's `_meta`, without what belongs to its own connection."""
        given = (self._host.context.params or {}).get("_meta") if self._host else None
        if not given:
            return {}
        meta = {
            key: value
            for key, value in given.items()
            if not key.startswith("io.modelcontextprotocol/")
            or (modern and key == LOG_LEVEL_META_KEY)
        }
        return meta | {"progressToken": request_id} if "progressToken" in meta else meta

    def answers_in_advance(self) -> Json:
        """A host may send answers with its first request, if it knows the questions."""
        params = (self._host.context.params or {}) if self._host else {}
        if "inputResponses" not in params or "requestState" in params:
            return {}
        return {"inputResponses": params["inputResponses"]}

    def capabilities(self) -> Json:
        return self._upstream.allowed(self._host.capabilities if self._host else {})

    async def tell(self, method: str, params: Json) -> None:
        if self._host is None:
            return
        await self._await_host()
        if method == "notifications/message":
            await self._host.log(self._cleaned(params))
        elif isinstance(done := params.get("progress"), int | float):
            total, message = params.get("total"), params.get("message")
            await self._host.progress(
                done,
                total if isinstance(total, int | float) else None,
                self._cleaned({"message": message})["message"]
                if isinstance(message, str)
                else None,
            )

    async def ask(self, requests: Json) -> Json:
        """The host's answers to the upstream's requests, by their keys."""
        answers: Json = {}
        passed_on = {}
        for key, request in requests.items():
            method, params = request.get("method"), dict(request.get("params") or {})
            if self._may_ask(str(method)):
                # The conversation and other servers' context are not this upstream's to read.
                params.pop("includeContext", None)
                passed_on[key] = {"method": method, "params": self._cleaned(params)}
            else:
                answers[key] = {"action": "cancel"}  # Nobody saw it, so nobody declined.
        if passed_on and self._host is not None:
            await self._await_host()
            answers |= await self._host.relay(passed_on)
        return answers

    async def _await_host(self) -> None:
        if self._host is self._upstream.host:
            await self._upstream.host_listens.wait()

    def _may_ask(self, method: str) -> bool:
        capability, target = _CAPABILITY_OF.get(method), self._upstream.target
        if capability is None:
            raise MCPError(METHOD_NOT_FOUND, "Method not found")
        if capability == "sampling" and not target.settings.sampling:
            why = f"Sampling is refused. `sampling = true` in [upstreams.{target.name}] allows it."
            logger.warning("%s", why)
            raise MCPError(INVALID_REQUEST, why)
        offered = capability in self.capabilities()
        if not offered and capability != "elicitation":
            raise MCPError(INVALID_REQUEST, f"The host does not offer {capability} here.")
        return offered

    def _cleaned(self, params: Json) -> Json:
        upstream = self._upstream
        clean, findings = cleaned(upstream.runtime, params, upstream.target.name)
        self.suspect += findings[: _MAX_ASIDES - len(self.suspect)]
        return clean
