"""The sessions of revisions before 2026-07-28, without sticky routing.

A session id is the handshake itself (revision, client, capabilities), so any replica can carry on
from it. It says nothing of who is calling: it is tagged with the caller that it was made for, and
to anyone else it is unknown. A caller can forge its own, and gains nothing over shaking hands.
"""

import asyncio
import base64
import hmac
import os
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anyio
from mcp import MCPError
from mcp.server.connection import Connection
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp_types import INTERNAL_ERROR, REQUEST_TIMEOUT, ErrorData
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from portvakt.protocol.http_exchange import Exchange, message
from portvakt.sessions.session import Caller
from portvakt.team.web import Refusal
from portvakt_policies.vocabulary import Json

_MAX_KEPT = 10_000
_MAX_ID = 4000
_MAX_NAME = 100
_CAPABILITIES = {
    "elicitation": ("form", "url"),
    "sampling": ("context", "tools"),
    "roots": ("listChanged",),
}


class Conversation:
    """What this process holds of one session. It is the SDK's `Outbound` for it."""

    def __init__(self, revision: str, client: Any = None, capabilities: Any = None) -> None:
        self.connection = Connection.from_envelope(revision, client, capabilities, outbound=self)
        self.stream: Exchange | None = None
        self.running: dict[object, Exchange] = {}
        self.ended = False
        self._asked: dict[str, asyncio.Future[Json]] = {}

    @property
    def busy(self) -> bool:
        return bool(self.stream or self.running or self._asked)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        if self.stream is not None:
            await self.stream.emit(message(method, params))

    async def send_raw_request(
        self,
        method: str,
        params: Mapping[str, Any] | None,
        opts: CallOptions | None = None,
        during: Exchange | None = None,
    ) -> Json:
        def way() -> Exchange | None:
            return during if during is not None and during.is_open else self.stream

        if (exchange := way()) is None:
            raise NoBackChannelError(method)
        # Random, so that an answer that reaches another replica fits no question there.
        question = os.urandom(12).hex()
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._asked[question] = answer
        try:
            await exchange.emit(message(method, params) | {"id": question})
            with anyio.move_on_after((opts or {}).get("timeout")):
                return await answer
            raise MCPError(REQUEST_TIMEOUT, f"The host did not answer {method} in time.")
        finally:
            del self._asked[question]
            if (answer.cancelled() or not answer.done()) and (exchange := way()):
                with anyio.CancelScope(shield=True):
                    await exchange.notify("notifications/cancelled", {"requestId": question})

    def take_answer(self, frame: Json) -> None:
        answer = self._asked.get(str(frame.get("id")))
        if answer is None or answer.done():
            return
        if isinstance(frame.get("result"), dict):
            answer.set_result(frame["result"])
            return
        try:
            error = ErrorData.model_validate(frame.get("error"))
        except ValidationError:
            error = ErrorData(code=INTERNAL_ERROR, message="The host's answer is malformed.")
        answer.set_exception(MCPError.from_error_data(error))

    def cancel(self, request_id: object) -> None:
        if isinstance(request_id, str | int) and (exchange := self.running.get(request_id)):
            exchange.cancel_requested.set()
            exchange.work.cancel()

    def end(self) -> None:
        self.ended = True
        for exchange in (self.stream, *self.running.values()):
            if exchange is not None:
                exchange.work.cancel()


class Conversations:
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str], Conversation] = OrderedDict()

    def get(self, caller: Caller, session_id: str) -> Conversation:
        key = (caller.key, session_id)
        if (conversation := self._kept.get(key)) is None:
            conversation = _resume(caller, session_id)
            conversation.connection.session_id = session_id
            if len(self._kept) >= _MAX_KEPT:
                idle = (old for old, it in self._kept.items() if not it.busy)
                self._kept.pop(next(idle, key), None)
            self._kept[key] = conversation
        if conversation.ended:
            raise _unknown()
        self._kept.move_to_end(key)
        return conversation


def new_session_id(caller: Caller, revision: str, hello: Json) -> str:
    """`hello` is a valid initialize request's params. Only what we act on fits in a header."""
    client = {name: hello["clientInfo"][name][:_MAX_NAME] for name in ("name", "version")}
    capabilities: Json = {
        name: {part: offer[part] is True or {} for part in parts if _is_set(offer.get(part))}
        for name, parts in _CAPABILITIES.items()
        if isinstance(offer := hello["capabilities"].get(name), dict)
    }
    handshake = to_json([1, os.urandom(12).hex(), revision, client, capabilities])
    text = base64.urlsafe_b64encode(handshake).decode().rstrip("=")
    return f"{text}.{_tag(caller, text)}"


def _is_set(capability: object) -> bool:
    return capability is True or isinstance(capability, dict)


def _resume(caller: Caller, session_id: str) -> Conversation:
    text, _, tag = session_id.partition(".")
    if len(text) <= _MAX_ID and hmac.compare_digest(tag.encode(), _tag(caller, text).encode()):
        with suppress(ValueError):
            match from_json(base64.urlsafe_b64decode(text + "==")):
                case [1, _, revision, client, offers] if revision in HANDSHAKE_PROTOCOL_VERSIONS:
                    return Conversation(revision, client, offers)
    raise _unknown()


def _tag(caller: Caller, text: str) -> str:
    return hmac.digest(caller.key.encode(), text.encode(), "sha256")[:16].hex()


def _unknown() -> Refusal:
    why = "This token has no such session. Send initialize again, without Mcp-Session-Id."
    return Refusal(404, "unknown_session", why)
