"""MCP over standard input and output."""

import asyncio
import signal
import sys
from collections import deque
from collections.abc import Coroutine
from typing import Any, Self

import anyio
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCRequest, JSONRPCResponse, jsonrpc_message_adapter
from pydantic import ValidationError

from portvakt.middleware.call import Request
from portvakt.protocol import frames
from portvakt.protocol.direct import Direct, Work
from portvakt.protocol.frames import BadFrame
from portvakt.protocol.pipes import Input, Output
from portvakt.protocol.shortcut import Shortcut
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller
from portvakt_policies.vocabulary import Json

MAX_IN_FLIGHT = 256
_GRACE_SECONDS = 2.5


class Stdio:
    """Both of the streams that the SDK's server wants."""

    def __init__(
        self, runtime: Runtime, caller: Caller, descriptors: tuple[int, int], direct: Direct
    ) -> None:
        self._runtime, self._caller = runtime, caller
        self._shortcut = Shortcut(runtime, caller, direct)
        self._splitter = frames.Splitter()
        self._lines: deque[bytes | BadFrame] = deque()
        self._for_the_sdk: deque[SessionMessage] = deque()
        self._with_the_sdk: dict[object, Json] = {}
        self._our_tasks: dict[asyncio.Task[None], object] = {}
        self._changed = asyncio.Event()
        self._ended = False
        self._output = Output(descriptors[1])
        self._input = Input(descriptors[0], self._take)

    def end(self) -> None:
        self._ended = True
        self._input.pause()
        self._changed.set()

    def _take(self, chunk: bytes) -> None:
        self._lines += self._splitter.feed(chunk)
        if not chunk:
            self.end()
        self._admit()

    def _in_flight(self) -> int:
        return len(self._with_the_sdk) + len(self._our_tasks)

    def _admit(self) -> None:
        """Start on waiting lines while there is room, and read more only if there still is."""
        while self._lines and self._in_flight() + len(self._for_the_sdk) < MAX_IN_FLIGHT:
            self._route(self._lines.popleft())
        self._runtime.ledger.in_flight = self._in_flight()
        if self._ended:
            self._changed.set()
        elif self._lines:
            self._input.pause()
        else:
            self._input.resume()

    def _route(self, line: bytes | BadFrame) -> None:
        frame = line if isinstance(line, BadFrame) else frames.parse(line)
        if isinstance(frame, BadFrame):
            self._start(self._refuse(frame), None)
        elif work := self._shortcut.take(frame):
            self._start(self._respond(frame["id"], work), frame["id"])
        else:
            try:
                self._hand_over(frame)
            except ValidationError:
                self._start(self._refuse(frames.not_json_rpc(frame)), None)

    def _hand_over(self, frame: Json) -> None:
        if "method" in frame and "id" in frame:
            message: Any = JSONRPCRequest.model_validate(frame, by_name=False)
            self._with_the_sdk[message.id] = frame
        else:
            message = jsonrpc_message_adapter.validate_python(frame, by_name=False)
            if frame.get("method") == "notifications/cancelled":
                self._cancel((message.params or {}).get("requestId"))
        self._for_the_sdk.append(SessionMessage(message))
        self._changed.set()

    def _cancel(self, request_id: object) -> None:
        if isinstance(request_id, int | str):
            self._with_the_sdk.pop(request_id, None)
            for task in [task for task, it in self._our_tasks.items() if it == request_id]:
                # A task that is cancelled before its first step would leave no record.
                task.get_loop().call_soon(task.cancel)

    def _start(self, work: Coroutine[Any, Any, None], request_id: object) -> None:
        task = asyncio.create_task(work)
        self._our_tasks[task] = request_id
        task.add_done_callback(self._finished)

    def _finished(self, task: "asyncio.Task[None]") -> None:
        del self._our_tasks[task]
        self._admit()

    async def _respond(self, request_id: object, work: Work) -> None:
        await self._output.write(frames.encode({"jsonrpc": "2.0", "id": request_id} | await work))

    async def _refuse(self, frame: BadFrame) -> None:
        reply = await self._runtime.call(Request(self._caller, "", None, fault=frame.message))
        error = {"code": frame.code, "message": frame.message, "data": reply.to_wire()["_meta"]}
        await self._output.write(frames.encode({"jsonrpc": "2.0", "id": frame.id, "error": error}))

    async def receive(self) -> SessionMessage:
        while not self._for_the_sdk:
            if self._ended:
                await self._let_calls_finish()
                if not self._for_the_sdk:
                    raise anyio.EndOfStream
            else:
                await self._wait()
        message = self._for_the_sdk.popleft()
        if self._lines:
            self._admit()
        return message

    async def _wait(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _let_calls_finish(self) -> None:
        """A host may close our input as soon as it has written its last request."""
        while self._in_flight() and not self._for_the_sdk:
            with anyio.move_on_after(_GRACE_SECONDS) as patience:
                await self._wait()
            if patience.cancelled_caught:
                return

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        if isinstance(message, JSONRPCResponse):
            frame = {"jsonrpc": "2.0", "id": message.id, "result": message.result}
            if request := self._with_the_sdk.get(message.id):
                self._shortcut.learn(request, message.result)
        else:
            frame = message.model_dump(by_alias=True, mode="json", exclude_unset=True)
        await self._output.write(frames.encode(frame))
        if "method" not in frame:
            self._with_the_sdk.pop(frame["id"], None)
            self._admit()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        self._lines.clear()
        self.end()
        if unfinished := [task for task in self._our_tasks if task.cancel()]:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(unfinished, timeout=_GRACE_SECONDS)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def serve_stdio(
    server: Server[Any],
    runtime: Runtime,
    caller: Caller,
    descriptors: tuple[int, int],
) -> None:
    """Serve until the input ends, or a signal asks us to stop."""
    direct = Direct(runtime, caller)
    server.middleware.append(direct.learn)
    stdio = Stdio(runtime, caller, descriptors, direct)
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stdio.end)
    options = server.create_initialization_options(NotificationOptions(True, True, True))
    await server.run(stdio, stdio, options)
