"""One connection to an upstream, in either protocol generation."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.shared import inbound
from mcp_types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION

from portvakt.protocol.upstream.relay import Relay
from portvakt.protocol.upstream.transport import Transport
from portvakt.version import __version__
from portvakt_policies.errors import (
    FailedError,
    PortvaktError,
    UnavailableError,
    UnknownOutcomeError,
)
from portvakt_policies.vocabulary import Json

logger = logging.getLogger(__name__)

_US = {"name": "portvakt", "version": __version__}
_MAX_ROUNDS = 10
_MAX_NOTICES = 1000
_MAX_QUESTIONS = 32
_NO_HEADERS: Mapping[str, str] = {}


class _Exchange:
    """A request that waits for its reply."""

    __slots__ = ("asking", "notices", "outcome", "relay", "woken")

    def __init__(self, relay: Relay | None) -> None:
        self.relay = relay
        self.outcome: Json | PortvaktError | None = None
        self.notices: deque[tuple[str, Json]] = deque(maxlen=_MAX_NOTICES)
        self.asking = 0
        self.woken: asyncio.Future[None] | None = None

    def wake(self) -> None:
        if self.woken is not None and not self.woken.done():
            self.woken.set_result(None)


class Link:
    """`request` raises MCPError for the upstream's own refusal, UnavailableError if nothing was
    sent, and UnknownOutcomeError if the reply was lost.
    """

    def __init__(
        self,
        transport: Transport,
        on_notice: Callable[[str, Json], None],
        idle_relay: Callable[[], Relay],
    ) -> None:
        self.transport = transport
        self.ended = asyncio.Event()
        self.why_ended = ""
        self.modern = False
        self.hello: Json = {}
        """The upstream's capabilities and instructions."""
        self._on_notice, self._idle_relay = on_notice, idle_relay
        self._loop = asyncio.get_running_loop()
        self._headers = _NO_HEADERS
        self._last_id = 0
        self._waiting: dict[str, _Exchange] = {}
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def greet(self, capabilities: Json, *, handshake: bool) -> None:
        """The handshake comes first: older servers may die of a method that they do not know."""
        if handshake:
            hello = {"protocolVersion": LATEST_HANDSHAKE_VERSION, "clientInfo": _US}
            with suppress(MCPError):
                self.hello = await self.request(
                    "initialize", hello | {"capabilities": capabilities}
                )
                version = str(self.hello.get("protocolVersion", LATEST_HANDSHAKE_VERSION))
                self._headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version}
                await self.notify("notifications/initialized", {})
                return
        self.modern = True
        self.hello = await self.request("server/discover", {})

    def offers(self, capability: str, feature: str = "") -> bool:
        offered = self.hello.get("capabilities")
        found = offered.get(capability) if isinstance(offered, dict) else None
        return isinstance(found, dict) and (not feature or bool(found.get(feature)))

    async def request(
        self,
        method: str,
        params: Json,
        relay: Relay | None = None,
        seconds: float | None = None,
        headers: Mapping[str, str] = _NO_HEADERS,
    ) -> Json:
        answers = relay.answers_in_advance() if relay and self.modern else {}
        for round_ in range(_MAX_ROUNDS):
            result = await self._exchange(method, params | answers, relay, seconds, headers)
            if result.get("resultType") != "input_required":
                return result
            asker, asked = relay or self._idle_relay(), _object(result.get("inputRequests"))
            responses = await asker.ask({key: _request(it) for key, it in asked.items()})
            answers = {"inputResponses": responses} if responses else {}
            if "requestState" in result:
                answers["requestState"] = result["requestState"]
            await asyncio.sleep(0 if responses else 0.05 * (round_ + 1))
        raise FailedError(f"It still wanted more input after {_MAX_ROUNDS} rounds.")

    async def _exchange(
        self,
        method: str,
        params: Json,
        relay: Relay | None,
        seconds: float | None,
        headers: Mapping[str, str],
    ) -> Json:
        if self.ended.is_set():
            raise UnavailableError(self.why_ended)
        request_id = self._last_id = self._last_id + 1
        meta = relay.meta(request_id, modern=self.modern) if relay else {}
        if self.modern:
            meta[types.PROTOCOL_VERSION_META_KEY] = LATEST_MODERN_VERSION
            meta[types.CLIENT_INFO_META_KEY] = _US
            meta[types.CLIENT_CAPABILITIES_META_KEY] = relay.capabilities() if relay else {}
            headers = {**headers, **_routing(method, params)}
        if meta:
            params["_meta"] = meta
        frame = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        exchange = self._waiting[str(request_id)] = _Exchange(relay)
        try:
            async with asyncio.timeout(seconds) as limit:
                await self.transport.send(frame, headers if self.modern else self._headers)
                while exchange.outcome is None or exchange.notices:
                    if exchange.notices and relay is not None:
                        await relay.tell(*exchange.notices.popleft())
                    else:
                        exchange.woken = self._loop.create_future()
                        await exchange.woken
                    if seconds is not None and exchange.outcome is None:
                        # A person's time is not the upstream's.
                        limit.reschedule(None if exchange.asking else self._loop.time() + seconds)
        except TimeoutError:
            raise UnknownOutcomeError(f"It gave no reply in {seconds:g} seconds.") from None
        finally:
            del self._waiting[str(request_id)]
            if exchange.outcome is None and method != "initialize":
                self.spawn(self.notify("notifications/cancelled", {"requestId": request_id}))
        return _result_of(exchange.outcome)

    async def notify(self, method: str, params: Json) -> None:
        await self._send({"method": method, "params": params} if params else {"method": method})

    async def _send(self, frame: Json) -> None:
        if not self.ended.is_set():
            await self.transport.send({"jsonrpc": "2.0"} | frame, self._headers)

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def receive(self, frame: Json) -> None:
        method, given = frame.get("method"), frame.get("id")
        if not isinstance(method, str):
            if (exchange := self._waiting.get(str(given))) and exchange.outcome is None:
                exchange.outcome = frame
                exchange.wake()
        elif given is None:
            self._notice(method, _object(frame.get("params")))
        elif len(self._questions) < _MAX_QUESTIONS and str(given) not in self._questions:
            answering = self._answer(given, method, _object(frame.get("params")), self._asker())
            task = self._questions[str(given)] = self.spawn(answering)
            task.add_done_callback(lambda _: self._questions.pop(str(given)))

    def _notice(self, method: str, params: Json) -> None:
        if method == "notifications/cancelled":
            if question := self._questions.get(str(params.get("requestId"))):
                question.cancel()
            return
        exchange = None
        if method == "notifications/progress":
            exchange = self._waiting.get(str(params.get("progressToken")))
        elif method == "notifications/message":
            exchange = self._asker()
        if exchange is None or exchange.relay is None:
            self._on_notice(method, params)
        else:
            exchange.notices.append((method, params))
            exchange.wake()

    def _asker(self) -> _Exchange | None:
        """The call that a question belongs to. The wire does not say, so with two callers
        waiting there is none: one person must never get another's question.
        """
        calls = [(it, it.relay) for it in self._waiting.values() if it.relay and not it.outcome]
        if len({relay.caller for _, relay in calls}) != 1:
            return None
        return min(reversed(calls), key=lambda call: call[0].asking)[0]

    async def _answer(self, given: object, method: str, params: Json, at: _Exchange | None) -> None:
        at = at or _Exchange(None)
        at.asking += 1
        at.wake()
        try:
            relay = at.relay or self._idle_relay()
            asked = {} if method == "ping" else {"question": {"method": method, "params": params}}
            answer: Json = {"result": (await relay.ask(asked)).get("question", {})}
        except MCPError as error:
            answer = {"error": {"code": error.code, "message": error.message}}
        finally:
            at.asking -= 1
            at.wake()
        await self._send({"id": given} | answer)

    def fail(self, request_id: object, error: PortvaktError) -> None:
        calls = [key for key, exchange in self._waiting.items() if exchange.relay]
        key = calls[0] if request_id is None and len(calls) == 1 else str(request_id)
        if (exchange := self._waiting.get(key)) and exchange.outcome is None:
            exchange.outcome = error
            exchange.wake()

    def end(self, why: str) -> None:
        if not self.ended.is_set():
            self.why_ended = why
            self.ended.set()
            for key in self._waiting:
                self.fail(key, UnknownOutcomeError(why))

    async def close(self) -> None:
        await asyncio.sleep(0)  # Lets cancellations go out.
        self.end("It was stopped.")
        for task in self._tasks:
            task.cancel()
        await self.transport.close()


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _request(value: object) -> Json:
    return {"method": _object(value).get("method"), "params": _object(_object(value).get("params"))}


def _routing(method: str, params: Json) -> dict[str, str]:
    headers: dict[str, str] = {
        inbound.MCP_PROTOCOL_VERSION_HEADER: LATEST_MODERN_VERSION,
        inbound.MCP_METHOD_HEADER: method,
    }
    if name := inbound.NAME_BEARING_METHODS.get(method):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[name])
    return headers


def _result_of(outcome: Json | PortvaktError) -> Json:
    if isinstance(outcome, PortvaktError):
        raise outcome
    if isinstance(result := outcome.get("result"), dict):
        return result
    if not isinstance(error := outcome.get("error"), dict):
        raise UnknownOutcomeError("Its reply holds neither a result nor an error.")
    code = error.get("code")
    message = str(error.get("message", ""))
    raise MCPError(code if type(code) is int else types.INTERNAL_ERROR, message, error.get("data"))
