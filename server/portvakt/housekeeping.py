"""What a server does between calls."""

import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from portvakt import deployment, webhooks
from portvakt.actions import action as actions
from portvakt.actions import decisions, erasure, grants, views
from portvakt.actions.action import Action, Stage
from portvakt.acts import record_act
from portvakt.anomalies import alerts
from portvakt.anomalies.alerts import Alert
from portvakt.audit.errors import DamagedLogError
from portvakt.audit.record import new_call_id
from portvakt.configuration import Configuration
from portvakt.middleware.resume import advance
from portvakt.sessions import memory, seen, tokens
from portvakt.store.database import Transaction
from portvakt_policies.errors import PortvaktError, SetupError

if TYPE_CHECKING:
    from portvakt.runtime import Runtime

logger = logging.getLogger(__name__)

_RECONCILE_SECONDS = 30
# A long outbox, released at once, must not open a connection for every message.
_TARGETS_AT_ONCE = 16
_WEBHOOK_FIELDS = (
    "id",
    "agent",
    "session",
    "user",
    "customer",
    "tool",
    "rule",
    "summary",
    "approver",
)


class Housekeeping:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._next_try: dict[str, float] = {}
        self._busy: set[str] = set()
        self._at_once = anyio.Semaphore(_TARGETS_AT_ONCE)
        self._policy_stamp = self._stamp_policy()

    async def begin(self) -> None:
        runtime = self._runtime

        def enrol(transaction: Transaction) -> None:
            runtime.watcher.load(transaction)
            self._enrol(transaction, runtime.configuration)

        await runtime.ledger.commit(enrol)

    def start(self, tasks: TaskGroup) -> None:
        for chore, seconds in (
            (self._advance_actions, 0.2),
            (self._runtime.ledger.flush, 0.2),
            (self._spread_news, 0.5),
            (self._sync, 0.8),
            (self._reload_policy, 1),
            (self._send_webhooks, 1),
            (self._save_baselines, 2),
            (self._ship, 5),
            (self._prune, 600),
        ):
            tasks.start_soon(self._repeat, chore, seconds)

    async def end(self) -> None:
        runtime = self._runtime

        def leave(transaction: Transaction) -> None:
            runtime.watcher.flush(transaction)
            deployment.unregister(transaction, runtime.process)

        await runtime.ledger.flush()
        await runtime.ledger.commit(leave)
        await self._sync()
        await self._ship()

    @staticmethod
    async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
        complaint = ""
        await anyio.sleep(min(seconds, 5))
        while True:
            try:
                await chore()
                complaint = ""
            except DamagedLogError:
                raise
            except Exception as error:
                if str(error) != complaint:
                    logger.error("%s", error, exc_info=not isinstance(error, PortvaktError))
                complaint = str(error)
            await anyio.sleep(seconds)

    def _enrol(self, transaction: Transaction, configuration: Configuration) -> None:
        loaded = configuration.loaded
        if deployment.register(
            transaction, configuration.deployment, self._runtime.process, loaded.digest
        ):
            body = {"policy": loaded.digest, "name": loaded.name}
            record_act(transaction, "policy.load", "", body)

    async def due_actions(self) -> list[Action]:
        """This deployment's actions that are due, expired or perhaps interrupted, oldest first."""

        def find(transaction: Transaction) -> list[Action]:
            now = transaction.now
            found = actions.select(
                transaction,
                "finished IS NULL AND deployment = ?"
                " AND (due <= ? OR state IN ('running', 'unknown') OR approver IS NOT NULL)"
                " AND (state != 'staged' OR NOT EXISTS"
                " (SELECT 1 FROM freezes WHERE freezes.agent IN ('*', actions.agent)))",
                (self._runtime.configuration.deployment.id, now),
            )
            return [
                it
                for it in found
                if it.state not in actions.WAITING or it.is_due(now) or it.has_expired(now)
            ]

        return sorted(await self._runtime.ledger.read(find), key=lambda action: action.number)

    async def _advance_actions(self) -> None:
        now = time.monotonic()
        self._next_try = {key: then for key, then in self._next_try.items() if then > now}
        lanes: defaultdict[str, list[Action]] = defaultdict(list)
        for action in await self.due_actions():
            if action.id not in self._next_try:
                lanes[min(action.details.targets, default=action.id)].append(action)
        for target, lane in lanes.items():
            if target not in self._busy:
                self._busy.add(target)
                self._runtime.start_soon(self._work_through, target, lane)

    async def _work_through(self, target: str, lane: list[Action]) -> None:
        try:
            async with self._at_once:
                for action in lane:
                    if await advance(self._runtime, action) and action.state is Stage.UNKNOWN:
                        self._next_try[action.id] = time.monotonic() + _RECONCILE_SECONDS
        finally:
            self._busy.remove(target)

    async def _spread_news(self) -> None:
        runtime = self._runtime
        configuration = runtime.configuration
        sql = "SELECT action, event FROM action_events WHERE deployment = ? ORDER BY time"
        ours = (configuration.deployment.id,)

        def take(transaction: Transaction) -> list[tuple[str, Action]]:
            rows = transaction.rows(sql, ours)
            transaction.run("DELETE FROM action_events WHERE deployment = ?", ours)
            news = [(event, actions.get(transaction, action_id)) for action_id, event in rows]
            for event, action in news:
                shown = views.view(action)
                payload = {name: shown[name] for name in _WEBHOOK_FIELDS}
                webhooks.queue(transaction, configuration.policy.webhook, f"call.{event}", payload)
            return news

        if await runtime.ledger.read(lambda transaction: transaction.rows(sql, ours)):
            for event, action in await runtime.ledger.commit(take):
                for listener in runtime.on_news:
                    runtime.start_soon(listener, event, action)

    async def _sync(self) -> None:
        await to_thread.run_sync(self._runtime.ledger.log.keep_checkpoint)

    async def _save_baselines(self) -> None:
        if self._runtime.watcher.dirty:
            await self._runtime.ledger.commit(self._runtime.watcher.flush)
        else:
            await self._runtime.ledger.read(self._runtime.watcher.load)

    async def _send_webhooks(self) -> None:
        state, webhook = self._runtime.state, self._runtime.configuration.policy.webhook
        await webhooks.deliver(state.database, webhook, state.environment)

    async def _ship(self) -> None:
        state, settings = self._runtime.state, self._runtime.configuration.policy.audit
        if settings.ships:
            from portvakt.audit.shipping import ship

            await to_thread.run_sync(ship, state.log, settings, state.environment)

    async def _prune(self) -> None:
        runtime = self._runtime
        for prune in (
            decisions.lapse_expired,
            tokens.end_expired,
            erasure.prune,
            grants.prune,
            seen.prune,
            memory.prune,
            alerts.prune,
        ):
            await runtime.ledger.commit(prune, slow=True)
        ours = runtime.configuration.deployment.id
        for process in await runtime.ledger.read(lambda t: deployment.processes_of(t, ours)):
            if not await to_thread.run_sync(deployment.is_alive, runtime.locks, process):
                await runtime.ledger.commit(partial(deployment.unregister, process=process))

    def _stamp_policy(self) -> list[tuple[int, int] | None]:
        stamps: list[tuple[int, int] | None] = []
        for path, _ in self._runtime.configuration.loaded.layers:
            try:
                status = path.stat()
                stamps.append((status.st_mtime_ns, status.st_size))
            except OSError:
                stamps.append(None)
        return stamps

    async def _reload_policy(self) -> None:
        runtime, old = self._runtime, self._runtime.configuration
        if (stamp := self._stamp_policy()) == self._policy_stamp:
            return
        self._policy_stamp = stamp
        try:
            new = await to_thread.run_sync(old.reloaded)
        except SetupError as error:
            logger.error("The last good policy stays in force.\n%s", error)
            why = "The policy file is broken, so the last good one stays in force."
            alert = Alert("broken_policy", why, {"fault": str(error)[:2000]})
            await runtime.ledger.commit(
                lambda t: alerts.raise_alerts(t, old.policy.webhook, new_call_id(), "", "", [alert])
            )
            return
        for source, tools in old.offered.items():
            new.offer(source, tools)
        runtime.configuration, runtime.watcher.settings = new, new.policy.anomalies
        runtime.tools_changed()
        await runtime.ledger.commit(lambda transaction: self._enrol(transaction, new))
        runtime.start_soon(_retire, old)


async def _retire(configuration: Configuration) -> None:
    try:
        await anyio.sleep(120)  # Calls that began under it may still be running.
    finally:
        with anyio.CancelScope(shield=True):
            await configuration.close()
