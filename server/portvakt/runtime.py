"""A running Portvakt, whatever the way in: its state, its configuration and its background work."""

import logging
import math
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import anyio

from portvakt import deployment, webhooks
from portvakt.actions.action import Action
from portvakt.anomalies.watcher import Watcher
from portvakt.configuration import Configuration, Options, derived_key
from portvakt.housekeeping import Housekeeping
from portvakt.middleware import pipeline
from portvakt.middleware.call import Call, Reply, Request
from portvakt.middleware.elicit import Dialogs
from portvakt.middleware.fence import Fences
from portvakt.middleware.identify import identify
from portvakt.middleware.listing import definitions
from portvakt.middleware.resume import advance
from portvakt.sessions.session import Caller, key_of
from portvakt.state import State, os_user
from portvakt.store.ledger import Ledger
from portvakt.store.locks import Locks
from portvakt.team.mailing import ApproverMail
from portvakt_policies.errors import DeniedError, InvalidError, PortvaktError, SetupError
from portvakt_policies.tokens import check_agent
from portvakt_policies.vocabulary import Json
from portvakt_tools.contract import AnyTool

logger = logging.getLogger(__name__)


class Runtime:
    """Use as `async with Runtime(options) as runtime`."""

    def __init__(self, options: Options, environment: Mapping[str, str] = os.environ) -> None:
        self.approval_wait = _approval_wait(environment)
        self.state = State(environment)
        self.configuration = Configuration(options, self.state.home, environment)
        if self.configuration.policy.webhook.url:
            webhooks.signing_key(self.configuration.policy.webhook, environment)
        self.ledger = Ledger(self.state.database, self.state.log)
        self.locks = Locks(self.state.database)
        self.fences = Fences(derived_key(self.state.home, "fences"))
        self.watcher = Watcher(self.configuration.policy.anomalies)
        self.waiting: dict[str, Request] = {}
        """By action: the request of a host that is waiting for it here."""
        self.dialogs = Dialogs()
        self.process = os.urandom(8).hex()
        self.on_tools_changed: list[Callable[[], None]] = []
        self.on_unasked: list[Callable[[Action], None]] = []
        """Told of a held call about which the host is not asking anyone. Must not block."""
        self.on_news: list[Callable[[str, Action], Awaitable[None]]] = [ApproverMail(self)]
        """Told, in one process of the deployment, of each step of a held call."""
        self._housekeeping = Housekeeping(self)

    async def __aenter__(self) -> Self:
        self._alive = await self.locks.acquire(deployment.process_lock(self.process))
        await self._housekeeping.begin()
        self._tasks = anyio.create_task_group()
        await self._tasks.__aenter__()
        self._housekeeping.start(self._tasks)
        self.start_soon(anyio.to_thread.run_sync, self._warn_of_missing_folders)
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self.dialogs.close()
        self._tasks.cancel_scope.cancel()
        try:
            await self._tasks.__aexit__(kind, error, trace)
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            with anyio.CancelScope(shield=True):
                with suppress(PortvaktError):
                    await self._housekeeping.end()
                await self.locks.release(self._alive)
                await self.configuration.close()
                await self.ledger.close()
                self.state.database.close()

    def _warn_of_missing_folders(self) -> None:
        for folder in self.configuration.supplies.folders:
            if not os.path.isdir(folder):
                logger.warning("The folder %s is missing. It is served once it is there.", folder)

    def call(self, request: Request) -> Coroutine[Any, Any, Reply]:
        return pipeline.run(Call(self, request))

    async def list_tools(self, caller: Caller) -> list[Json]:
        """The definitions of what this caller may use."""
        call = Call(self, Request(caller, "", None))
        try:
            await identify(call)
        except DeniedError as refusal:
            # A host asks for the list once, and a freeze is meant to be lifted.
            if refusal.rule != "freeze":
                return []
        return definitions(self.configuration.access(call.session))

    def local_caller(self, agent: str | None = None, customer: str | None = None) -> Caller:
        """The OS user, as an agent of this deployment."""
        policy = self.configuration.policy
        only = next(iter(policy.agents)) if len(policy.agents) == 1 else None
        if (agent := agent or policy.default_agent or only) is None:
            raise InvalidError(f"Choose an agent with --agent: {', '.join(policy.agents)}.")
        check_agent(policy, agent)
        user, customer = os_user(), (customer or "").strip() or None
        key = key_of("local", user, self.configuration.deployment.id, agent, customer)
        return Caller(key, "local", agent, user, customer)

    async def catch_up(self) -> None:
        """Carry out all that is due now."""
        for action in await self._housekeeping.due_actions():
            await advance(self, action)

    def offer(self, source: str, tools: Sequence[AnyTool]) -> None:
        self.configuration.offer(source, tools)
        self.tools_changed()

    def tools_changed(self) -> None:
        for listener in self.on_tools_changed:
            listener()

    def nobody_was_asked(self, action: Action) -> None:
        for listener in self.on_unasked:
            listener(action)

    def start_soon(self, work: Callable[..., Awaitable[object]], *arguments: Any) -> None:
        """Run something in the background until the runtime ends. Its faults are logged."""

        async def guarded() -> None:
            try:
                await work(*arguments)
            except Exception as error:
                unexpected = not isinstance(error, PortvaktError)
                logger.error("Background work failed: %s", error, exc_info=unexpected)

        if not self._tasks.cancel_scope.cancel_called:
            self._tasks.start_soon(guarded)


def _approval_wait(environment: Mapping[str, str]) -> float:
    text = environment.get("PORTVAKT_APPROVAL_WAIT") or "45"
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    raise SetupError(f"PORTVAKT_APPROVAL_WAIT is {text!r}. Set it to a number of seconds.")
