"""A guarded server inside an application's own process."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import anyio
from anyio import to_thread
from pydantic_core import to_jsonable_python

from portvakt.actions import action as actions
from portvakt.actions.action import WAITING, Stage
from portvakt.actions.undo import Undoer, action_of
from portvakt.api_control import Control, Session, approver
from portvakt.configuration import Options
from portvakt.middleware.call import Request
from portvakt.middleware.fence import INSTRUCTIONS
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller
from portvakt_policies.errors import InvalidError, SetupError
from portvakt_policies.vocabulary import Json, Trust
from portvakt_tools.functions import Function

Location = str | os.PathLike[str]
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Reply:
    call: str
    """Its id in the audit log."""
    outcome: str
    """`done`, `staged`, `pending`, `denied`, `invalid` or `failed`."""
    text: str
    """What to give the model, with its fences."""
    data: Json | None
    blocks: Sequence[Json]
    """Further MCP content, such as images."""
    trust: Trust
    suspicious: bool
    approval: str | None
    """The id to decide on, if the call was held."""
    is_error: bool


class Client:
    """One session's way in: all that an agent loop needs, and no way to approve."""

    instructions = INSTRUCTIONS
    """For the system prompt: what fences and pending calls mean."""

    def __init__(self, running: Callable[[], Runtime], caller: Caller) -> None:
        self._running, self._caller = running, caller

    async def list_tools(self) -> list[Json]:
        """The MCP definitions of the tools that this session may use."""
        return deepcopy(await self._running().list_tools(self._caller))

    async def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Reply:
        """A refusal or failure is a reply too, with words for the model."""
        request = Request(self._caller, tool, None, client="python")
        try:
            request.arguments = to_jsonable_python(dict(arguments or {}))
        except (ValueError, TypeError):
            request.fault = "The arguments cannot be written as JSON. Correct them and call again."
        it = await self._running().call(request)
        return Reply(
            call=it.call,
            outcome=it.outcome,
            text=it.text,
            data=it.data,
            blocks=it.blocks,
            trust=it.trust,
            suspicious=it.suspicious,
            approval=it.approval,
            is_error=it.is_error,
        )

    async def wait(self, reply: Reply, timeout: float = 60) -> Reply:
        """The outcome of a pending or staged call, or how it stands after `timeout` seconds."""
        if reply.outcome not in ("pending", "staged"):
            return reply
        ledger = self._running().ledger
        action = await ledger.read(lambda it: action_of(it, reply.approval or reply.call))
        with anyio.move_on_after(timeout):
            while action.state in (*WAITING, Stage.RUNNING):
                await anyio.sleep(_POLL_SECONDS)
                action = await ledger.read(lambda it: actions.get(it, action.id))  # noqa: B023
        return await self.call("check_approval", {"id": action.id})


class Server:
    """Use as `async with Server(policy) as server`. Approved calls run while it is open."""

    control: Control
    """Sessions and approvals, while it is open."""

    def __init__(
        self,
        policy: Location = "desktop",
        *,
        tools: Sequence[Function[..., Any]] = (),
        folders: Sequence[Location] = (),
        approval_wait: float = 0,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """A held call waits `approval_wait` seconds for a person before it answers `pending`."""
        self._options = _options(policy, tools, folders)
        given = os.environ if environment is None else environment
        self._environment = {**given, "PORTVAKT_APPROVAL_WAIT": str(approval_wait)}
        self._runtime: Runtime | None = None
        self._opened = AsyncExitStack()

    async def __aenter__(self) -> Self:
        if self._runtime is not None:
            raise SetupError("This server is already open. Make another Server.")
        async with AsyncExitStack() as stack:
            runtime = await stack.enter_async_context(Runtime(self._options, self._environment))
            if runtime.configuration.policy.upstreams:
                from portvakt.protocol.upstream import mounted  # Loads the MCP SDK, which is slow.

                await stack.enter_async_context(mounted(runtime, wait=True))
            policy = runtime.configuration.loaded.name
            self.control = stack.enter_context(Control(policy, environment=self._environment))
            self._runtime, self._opened = runtime, stack.pop_all()
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._runtime = None
        await self._opened.__aexit__(kind, error, trace)

    def client(self, session: Session | str) -> Client:
        """The client of an issued session, or of its token."""
        token = session.token if isinstance(session, Session) else session
        return Client(self._running, Caller.with_token(token))

    def local_client(self, agent: str | None = None, customer: str | int | None = None) -> Client:
        """The client of the OS user, as in `portvakt serve`."""
        bound = None if customer is None else str(customer)
        return Client(self._running, self._running().local_caller(agent, bound))

    async def undo(self, call: str, *, by: str) -> None:
        """Take back one of this server's calls, or cancel it if it is still waiting."""
        runtime = self._running()
        action = await to_thread.run_sync(runtime.state.read, lambda it: action_of(it, call))
        if action.deployment != runtime.configuration.deployment.id:
            raise InvalidError(f"Call {action.id} is another server's. Undo it there.")
        await Undoer(runtime.state, approver(by), runtime.configuration).take_back(action.id)

    def _running(self) -> Runtime:
        if self._runtime is None:
            raise SetupError("The server is not open. Use it inside `async with Server(...)`.")
        return self._runtime


def serve(
    policy: Location = "desktop",
    *,
    tools: Sequence[Function[..., Any]] = (),
    folders: Sequence[Location] = (),
    agent: str | None = None,
    customer: str | int | None = None,
) -> None:
    """Be an MCP server on standard input and output, until the host leaves."""
    from portvakt.serving import over_stdio

    over_stdio(_options(policy, tools, folders), agent, None if customer is None else str(customer))


def _options(
    policy: Location, tools: Sequence[Function[..., Any]], folders: Sequence[Location]
) -> Options:
    for it in tools:
        if not isinstance(it, Function):
            raise SetupError(f"{it!r} is not a tool. Decorate it with @portvakt.tool.")
    # Taken letter by letter, one path would allow the root folder.
    named = [folders] if isinstance(folders, str | os.PathLike) else folders
    return Options(
        os.fspath(policy),
        [os.fspath(folder) for folder in named],
        functions=tuple(tools),
        protected=_code_of(tools),
        # A process that lacks these functions must not pick up their approved calls.
        addresses={"functions": " ".join(sorted(it.name for it in tools))} if tools else {},
    )


def _code_of(tools: Sequence[Function[..., Any]]) -> list[Path]:
    names = {"__main__", *(step.function.__module__ for it in tools for step in it.steps.values())}
    files = (
        getattr(sys.modules.get(name), kind, None)
        for name in names
        for kind in ("__file__", "__cached__")
    )
    return [Path(file) for file in files if file]
