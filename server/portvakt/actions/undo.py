"""Taking calls back: one, or all that a session did from some call on."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from portvakt import deployment
from portvakt.actions import action as actions
from portvakt.actions import decisions
from portvakt.actions.action import WAITING, Action, Stage
from portvakt.actions.decisions import Approver
from portvakt.audit import reading
from portvakt.state import State
from portvakt.store.database import Transaction
from portvakt.store.locks import Locks
from portvakt_policies.errors import FailedError, InvalidError, SetupError
from portvakt_policies.vocabulary import Effect

if TYPE_CHECKING:
    from portvakt.configuration import Configuration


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
    """What the session did or has waiting from this call on, the latest to take effect first."""
    recorded = reading.find_call(transaction, call)
    start = reading.record_numbers(transaction, recorded.get("joined") or call)[0]
    # The log's order, unlike the clock's, can be relied on. A held call counts from when it ran.
    rows = transaction.rows(
        "SELECT r.call FROM audit_bodies b JOIN audit_records r ON r.number = b.number"
        " JOIN actions a ON a.id = r.call WHERE b.session = ? AND b.number >= ?"
        " AND r.event IN ('call', 'intent') GROUP BY r.call ORDER BY max(r.number) DESC",
        (recorded.get("session"), start),
    )
    found = (actions.get(transaction, action_id) for (action_id,) in rows)
    return [
        action
        for action in found
        if action.effect != Effect.READ and (action.finished is None or action.state is Stage.DONE)
    ]


def obstacle(action: Action) -> str | None:
    """Why this cannot be taken back, as far as is known without trying."""
    if action.state in WAITING or (action.state is Stage.DONE and action.details.undoable):
        return None
    if action.state is Stage.DONE:
        return "It has happened, and cannot be taken back."
    return f"It is {action.state}."


class Undoer:
    """Rebuilds each action's tools from its stored deployment, so no server has to be running."""

    def __init__(self, state: State, approver: Approver) -> None:
        self._state, self._approver = state, approver
        self._locks = Locks(state.database)
        self._configurations: dict[str, Configuration] = {}

    async def take_back(self, action_id: str) -> Action:
        from anyio import to_thread

        state = self._state
        action = await to_thread.run_sync(state.read, lambda it: actions.get(it, action_id))
        held = await self._locks.acquire(action.lock_names)
        try:
            action = await to_thread.run_sync(state.change, lambda it: self._begin(it, action_id))
            if action.state is Stage.DONE:
                await self._undo(action)
                action = await to_thread.run_sync(state.change, lambda it: self._end(it, action_id))
            return action
        finally:
            await self._locks.release(held)

    def _begin(self, transaction: Transaction, action_id: str) -> Action:
        action = actions.get(transaction, action_id)
        if why := obstacle(action):
            raise FailedError(why)
        if action.state in WAITING:
            return decisions.cancel(transaction, action, self._approver)
        actions.record(transaction, action, "undo", decisions.decided(self._approver, "undo begun"))
        return action

    def _end(self, transaction: Transaction, action_id: str) -> Action:
        action = actions.get(transaction, action_id)
        return actions.step(
            transaction, action, Stage.UNDONE, "undo", decisions.decided(self._approver, "undone")
        )

    async def _undo(self, action: Action) -> None:
        from anyio import to_thread

        from portvakt_tools.contract import Context

        configuration = await to_thread.run_sync(self._configuration, action.deployment)
        tool = configuration.tools.get(action.tool)
        if tool is None:
            raise FailedError(
                f"The policy no longer offers {action.tool}. Put it back to undo this."
            )
        rows = await to_thread.run_sync(
            self._state.read,
            lambda it: it.rows(
                "SELECT name, content FROM snapshots WHERE action = ?", (action.id,)
            ),
        )
        context = Context(action.id, action.customer, frozenset({tool.permission}))
        await tool.undo(action.details.receipt or {}, dict(rows), context)

    def _configuration(self, deployment_id: str) -> "Configuration":
        from portvakt.configuration import Configuration, Options

        if deployment_id not in self._configurations:
            stored = self._state.read(lambda it: deployment.stored(it, deployment_id))
            options = Options(stored.policy, stored.folders, stored.wrapped)
            for environment in _environments(self._state.environment, stored.addresses):
                try:
                    built = Configuration(options, self._state.home, environment)
                except SetupError as error:
                    fault = str(error)
                    continue
                if built.deployment.id == deployment_id:
                    break
                fault = "It now names other back ends than when this call ran."
            else:
                raise FailedError(f"Undo needs the policy {stored.policy} as it was. {fault}")
            self._configurations[deployment_id] = built
        return self._configurations[deployment_id]

    async def close(self) -> None:
        for configuration in self._configurations.values():
            await configuration.close()


def _environments(ours: Mapping[str, str], stored: Mapping[str, str]) -> list[Mapping[str, str]]:
    """Ours may hold the passwords. Failing that, the stored addresses find the same back ends."""
    bare = {name: value for name, value in ours.items() if name != "PORTVAKT_CUSTOMERS_URL"}
    from_variables = {name: value for name, value in stored.items() if name.isupper()}
    return [ours, bare | from_variables]
