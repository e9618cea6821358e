"""Taking calls back: one, or all that a session did from some call on."""

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from portvakt import deployment
from portvakt.actions import action as actions
from portvakt.actions import decisions
from portvakt.actions.action import WAITING, Action, Stage
from portvakt.actions.decisions import Approver
from portvakt.audit import reading
from portvakt.state import State
from portvakt.store.database import T, Transaction
from portvakt.store.locks import Locks
from portvakt_policies.built_in import BUILT_IN
from portvakt_policies.errors import (
    FailedError,
    InvalidError,
    PortvaktError,
    SetupError,
    UnavailableError,
)
from portvakt_policies.vocabulary import Effect

if TYPE_CHECKING:
    from portvakt.configuration import Configuration

_OBSTACLES = {
    Stage.DONE: "It has happened, and cannot be taken back.",
    Stage.UNDONE: "It has been undone already.",
    Stage.RUNNING: "It is running, or was when its server stopped.",
    Stage.UNKNOWN: "Nobody knows whether it happened. Find out, then use `portvakt settle`.",
}


def action_of(transaction: Transaction, call: str) -> Action:
    """The action that a call made or joined."""
    recorded = reading.find_call(transaction, call)
    action = actions.find(transaction, recorded.get("joined") or recorded["call"])
    if action is None:
        raise InvalidError(
            f"Call {recorded['call']} has nothing to take back: it changed nothing, is over 30 "
            "days old, or was erased. `portvakt undo --since CALL` takes back what came after it."
        )
    return action


def changes_since(transaction: Transaction, call: str) -> list[Action]:
    """What the session did from this call on: what waits, then the latest to take effect first."""
    recorded = reading.find_call(transaction, call)
    if not recorded.get("session"):
        raise InvalidError(
            f"Call {recorded['call']} belongs to no session, or has been erased. "
            "`portvakt audit list` shows others."
        )
    # The log's order, unlike the clock's, can be relied on. A held call counts from when it ran.
    rows = transaction.rows(
        "SELECT r.call FROM audit_bodies b JOIN audit_records r ON r.number = b.number"
        " JOIN actions a ON a.id = r.call WHERE b.session = ? AND b.number >= ?"
        " AND r.event IN ('call', 'intent') GROUP BY r.call ORDER BY max(r.number) DESC",
        (recorded["session"], reading.record_numbers(transaction, call)[0]),
    )
    ids = [action_id for (action_id,) in rows]
    if (repeated := recorded.get("joined")) and recorded["tool"] != "check_approval":
        ids.append(repeated)
    changes = [
        action
        for action in (actions.find(transaction, it) for it in dict.fromkeys(ids))
        if action is not None
        and action.effect != Effect.READ
        and (action.finished is None or action.state is Stage.DONE)
    ]
    return sorted(changes, key=lambda action: action.state not in WAITING)


def obstacle(action: Action) -> str | None:
    """Why this cannot be taken back, as far as is known without trying."""
    if action.state in WAITING or (action.state is Stage.DONE and action.details.undoable):
        return None
    return _OBSTACLES.get(action.state, f"It had no effect: it is {action.state}.")


class Undoer:
    """Rebuilds each action's tools from its stored deployment, so no server has to be running."""

    def __init__(
        self, state: State, approver: Approver, running: "Configuration | None" = None
    ) -> None:
        """`running` is this process's own, which alone has an application's tools."""
        self._state, self._approver, self._running = state, approver, running
        self._locks = Locks(state.database)
        self._configurations: dict[tuple[str, bool], Configuration] = {}

    async def take_back(self, action_id: str) -> Action:
        action: Action = await _in_a_thread(self._state.read, lambda it: actions.get(it, action_id))
        # Cancelling needs no lock, and must not wait for one while the action falls due.
        if action.state in WAITING:
            action = await self._change(self._cancel, action)
            if action.state is Stage.CANCELLED:
                return action
        held = await self._locks.acquire(action.lock_names)
        try:
            action = await self._change(self._begin, action)
            if action.state is Stage.CANCELLED:
                return action
            try:
                await self._undo(action)
            except PortvaktError as error:
                raise await self._change(partial(self._refuse, error), action) from None
            return await self._change(self._end, action)
        finally:
            await self._locks.release(held)

    async def _change(self, work: Callable[[Transaction, Action], T], action: Action) -> T:
        return await _in_a_thread(
            self._state.change, lambda it: work(it, actions.get(it, action.id))
        )

    def _cancel(self, transaction: Transaction, action: Action) -> Action:
        waits = action.state in WAITING
        return decisions.cancel(transaction, action, self._approver) if waits else action

    def _begin(self, transaction: Transaction, action: Action) -> Action:
        if why := obstacle(action):
            raise FailedError(why)
        if action.state is Stage.DONE:
            actions.record(transaction, action, "undo", self._decided("undo begun"))
        return self._cancel(transaction, action)

    def _end(self, transaction: Transaction, action: Action) -> Action:
        return actions.step(transaction, action, Stage.UNDONE, "undo", self._decided("undone"))

    def _refuse(self, error: PortvaktError, transaction: Transaction, action: Action) -> Exception:
        actions.record(transaction, action, "undo", self._decided("undo failed"))
        advice = ""
        if isinstance(error, UnavailableError):
            variables = deployment.stored(transaction, action.deployment).variables
            if named := [name for name, address in variables.items() if address]:
                advice = f"If it needs a password, set {', '.join(named)} as the server has it."
        elif later := _later_change(transaction, action):
            advice = f"Call {later.id} ({later.tool}, agent {later.agent}) changed it afterwards."
        return FailedError(f"{error} {advice}".strip(), quoted=error.quoted)

    def _decided(self, decision: str) -> dict[str, object]:
        return decisions.decided(self._approver, decision)

    async def _undo(self, action: Action) -> None:
        from portvakt_tools.contract import Context

        configuration = await _in_a_thread(self._configuration, action)
        tool = configuration.tools.get(action.tool)
        if tool is None:
            raise FailedError(
                f"The policy no longer offers {action.tool}. Put it back to undo this."
            )
        sql = "SELECT name, content FROM snapshots WHERE action = ?"
        rows = await _in_a_thread(self._state.read, lambda it: it.rows(sql, (action.id,)))
        context = Context(action.id, action.customer, frozenset({tool.permission}))
        await tool.undo(action.details.receipt or {}, dict(rows), context)

    def _configuration(self, action: Action) -> "Configuration":
        if self._running is not None and self._running.deployment.id == action.deployment:
            return self._running
        # A file's receipt holds its real path, so it does not matter which database is named now.
        key = (action.deployment, action.tool in BUILT_IN["files"])
        if key not in self._configurations:
            self._configurations[key] = self._rebuild(*key)
        return self._configurations[key]

    def _rebuild(self, deployment_id: str, any_database: bool) -> "Configuration":
        from portvakt.configuration import Configuration, Options

        stored = self._state.read(lambda it: deployment.stored(it, deployment_id))
        options = Options(stored.policy, stored.folders, stored.wrapped, check_names=False)
        ours = self._state.environment
        # Ours may hold a password. Failing that, the stored address finds the same database.
        for environment in (ours, {**ours, **stored.variables}):
            try:
                built = Configuration(options, self._state.home, environment)
            except SetupError as error:
                fault = str(error)
                continue
            database = built.policy.customers.url_variable
            same = built.deployment.addresses.get(database) == stored.addresses.get(database)
            if same or any_database:
                return built
            fault = "It now names another database than when this call ran."
        raise FailedError(f"Undo needs the policy {stored.policy} as it was. {fault}")

    async def close(self) -> None:
        for configuration in self._configurations.values():
            await configuration.close()


def _later_change(transaction: Transaction, action: Action) -> Action | None:
    """The newest call of ours, still in effect, that changed the same target afterwards."""
    for target in action.details.targets:
        candidates = actions.select(
            transaction,
            "state = 'done' AND finished > ?"
            " AND replace(details, ?, '') != details ORDER BY finished DESC LIMIT 20",
            (action.finished, json.dumps(target)),
        )
        for later in candidates:
            if later.details.undoable and target in later.details.targets:
                return later
    return None


async def _in_a_thread(work: Callable[..., T], *arguments: object) -> T:
    from anyio import to_thread

    return await to_thread.run_sync(work, *arguments)
