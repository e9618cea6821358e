"""What a request to /mcp passes before any of it is read as MCP."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic_core import from_json
from starlette.types import Receive, Scope, Send

from portvakt.middleware.call import Call, Reply, Request
from portvakt.middleware.record import record
from portvakt.middleware.watch import count_refusal
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller
from portvakt.team.callers import Callers, Identity
from portvakt.team.shares import Share, Shares, Turn
from portvakt.team.web import VOUCHED, Headers, Refusal, bearer, read_body
from portvakt_policies.errors import PortvaktError
from portvakt_policies.vocabulary import Json


@dataclass(slots=True)
class Visit:
    """A request from a caller in good standing."""

    scope: Scope
    receive: Receive
    send: Send
    headers: Headers
    identity: Identity
    share: Share
    turn: Turn
    door: "Door"
    body: bytes = b""

    @property
    def caller(self) -> Caller:
        return self.identity.caller

    async def still_welcome(self) -> bool:
        """A stream must not outlive its token."""
        try:
            return (await self.door.callers.identify(bearer(self.headers))).refusal is None
        except PortvaktError:
            return False

    async def record_refusal(self, rule: str, message: str, outcome: str = "denied") -> Json:
        """Returns the `_meta` that names the record, if one was made."""
        if (note := self.share.note_refusal()) is None:
            return {}
        tool, arguments = "", None
        with suppress(ValueError):
            match from_json(self.body):
                case {"method": "tools/call", "params": {"name": str(tool)} as params}:
                    arguments = params.get("arguments")
        call = Call(self.door.runtime, Request(self.caller, tool, arguments))
        call.session, call.rule = self.identity.session, rule
        count_refusal(call)
        more: Json = {"message": call.configuration.masks.mask(message), **note}
        reply = await record(call, Reply(call.id, outcome, message), more)
        meta: Json = reply.to_wire()["_meta"]
        return meta


class Door:
    def __init__(self, runtime: Runtime, endpoint: Callable[[Visit], Awaitable[None]]) -> None:
        self.runtime, self._endpoint = runtime, endpoint
        self.callers = Callers(runtime)
        self._shares = Shares()

    async def __call__(self, scope: Scope, receive: Receive, send: Send, headers: Headers) -> None:
        identity = await self.callers.identify(bearer(headers))
        settings = self.runtime.configuration.policy.team
        # A revoked JWT has the key of its successor, and must not use up that one's share.
        key = identity.caller.key + (" refused" if identity.refusal else "")
        share = self._shares.of(key, settings)
        turn = Turn(share, self.runtime.ledger)
        visit = Visit(scope, receive, send, headers, identity, share, turn, self)
        try:
            await self._serve(visit)
        except Refusal as refusal:
            reason = identity.refusal or refusal
            rule = "session" if reason.status == 401 else f"http:{reason.rule}"
            if not await visit.record_refusal(rule, str(reason)):
                await share.pace_refusal()
            raise reason from None

    async def _serve(self, visit: Visit) -> None:
        settings = self.runtime.configuration.policy.team
        with visit.share.admitted(settings):
            if not visit.identity.refusal:
                visit.scope[VOUCHED] = visit.identity.session.id
            try:
                await visit.turn.take()
                visit.body = await read_body(visit.headers, visit.receive, settings)
                if visit.identity.refusal:
                    raise visit.identity.refusal
                await self._endpoint(visit)
            finally:
                visit.turn.end()
