"""Actions that have waited: planned and decided again, then applied once, or reconciled."""

import json
import logging
from typing import TYPE_CHECKING

import anyio

from portvakt.actions import action as actions
from portvakt.actions import budgets, decisions
from portvakt.actions.action import Action, MovedOnError, Stage
from portvakt.middleware import act
from portvakt.middleware.call import Call, Request
from portvakt.middleware.decide import hold, seal
from portvakt.middleware.permit import permit
from portvakt.sessions import memory
from portvakt.sessions import session as sessions
from portvakt.sessions.session import Caller, Session
from portvakt.store.database import StoreError, Transaction
from portvakt_policies.built_in import PERMISSION_OF
from portvakt_policies.decision import Evidence
from portvakt_policies.errors import DeniedError, FailedError, PortvaktError, UnavailableError
from portvakt_policies.vocabulary import Effect, Json
from portvakt_tools.contract import Context

if TYPE_CHECKING:
    from portvakt.runtime import Runtime

logger = logging.getLogger(__name__)

# PostgreSQL's locks end with a connection, so whoever ran an action may still be acting.
DOUBT_SECONDS = 55
_MOST_RERUNS = 2


async def advance(runtime: "Runtime", action: Action) -> bool:
    """Take an action as far as it can go now. False if another task or process is at it."""
    locks = runtime.locks
    if action.state is Stage.HELD:
        held: list[int] | None = []
    elif action.state is Stage.STAGED:
        try:
            held = await locks.acquire(action.lock_names)
        except FailedError:
            return False
    else:
        held = await locks.try_acquire(action.lock_names)
    if held is None:
        return False
    try:
        current, now = await _look_up(runtime, action)
        if held and current.state in (Stage.RUNNING, Stage.UNKNOWN):
            await _reconcile(runtime, current)
            current, now = await _look_up(runtime, action)
        if current.has_expired(now):
            await runtime.ledger.commit(lambda it: _expire(it, action.id))
        elif held and current.is_due(now):
            await _run(runtime, current)
    except MovedOnError:
        pass  # A person cancelled it, or decided, in the meantime.
    finally:
        await locks.release(held)
    return True


async def _look_up(runtime: "Runtime", action: Action) -> tuple[Action, float]:
    return await runtime.ledger.read(lambda it: (actions.get(it, action.id), it.now))


def _expire(transaction: Transaction, action_id: str) -> None:
    action = actions.get(transaction, action_id)
    if action.has_expired(transaction.now):
        decisions.expire(transaction, action)


def _has_its_turn(transaction: Transaction, action: Action) -> bool:
    """Calls that are ready for one target run in the order in which they were made."""
    targets = set(action.details.targets)
    if not targets:
        return True
    # Only to spare parsing a long backlog: the exact check follows.
    named = [json.dumps(target) for target in targets]
    mentions = " OR ".join(["replace(details, ?, '') != details"] * len(named))
    earlier = actions.select(
        transaction,
        "finished IS NULL AND deployment = ? AND state = 'staged' AND number < ? AND NOT EXISTS"
        f" (SELECT 1 FROM freezes WHERE freezes.agent = actions.agent) AND ({mentions})",
        (action.deployment, action.number, *named),
    )
    ahead = [it for it in earlier if targets.intersection(it.details.targets)]
    # Mail that waits for its server holds up later mail, but not a refund.
    stuck = {it.tool for it in ahead if it.details.postponed}
    ready = (it for it in ahead if it.tool not in stuck and it.is_due(transaction.now))
    return action.tool not in stuck and not any(ready)


def _is_for_another_process(runtime: "Runtime", tool: str) -> bool:
    """A tool from elsewhere may be yet to arrive here, or be known only to the application."""
    configuration = runtime.configuration
    built_in = tool in PERMISSION_OF and not configuration.options.wrapped
    return tool not in configuration.tools and not built_in


async def _run(runtime: "Runtime", action: Action) -> None:
    def load(transaction: Transaction) -> tuple[Session | None, Json | None]:
        ready = _has_its_turn(transaction, action)
        values = actions.arguments_of(transaction, action.id) if ready else None
        return sessions.get(transaction, action.session), values

    session, values = await runtime.ledger.read(load)
    # Revoking cancels what waits, but this one may have been running just then.
    if session is None or session.ending == "revoked":
        return await _lapse(runtime, action, "Its session has been revoked or erased.")
    if values is None or session.frozen or _is_for_another_process(runtime, action.tool):
        return None
    host = waiting.host if (waiting := runtime.waiting.get(action.id)) else None
    call = Call(runtime, Request(Caller("", "local"), action.tool, values, host=host), action.id)
    call.session, call.targets = session, tuple(action.details.targets)
    try:
        permit(call)
        call.arguments, call.values = call.tool.parse(values)
        call.plan = await call.tool.plan(call.arguments, call.context)
        if seal(call) != action.details.seal:
            raise DeniedError("What it would change is no longer as it was.")
        with anyio.CancelScope(shield=True):
            started = await runtime.ledger.commit(
                lambda t: _start(t, call), sync=True, slow=act.has_large_snapshots(call)
            )
    except (StoreError, MovedOnError):
        raise
    except PortvaktError as error:
        return await _lapse(runtime, action, call.configuration.masks.mask(str(error)), error)
    except Exception:
        logger.exception("Planning call %s again crashed", action.id)
        return await _lapse(runtime, action, "The tool crashed while planning it again.")
    if started is not None:
        await act.change(call, started)
    return None


def _start(transaction: Transaction, call: Call) -> Action | None:
    action = actions.get(transaction, call.id)
    session = sessions.get(transaction, action.session)
    if action.state is not Stage.STAGED or session is None or session.frozen is not None:
        return None
    facts, details = call.plan.facts, action.details
    spent = budgets.spent(transaction, action, facts.money) if facts.money else {}
    # What the session has read since cannot have steered this call, and its share of a budget
    # was settled when it was made. The policy, though, may have changed.
    evidence = Evidence(tainted=bool(details.open_source), spent=spent)
    answered = {*details.cleared, *call.rules.limits, *(it.rule for it in action.questions)}
    questions = call.rules.decide(call.values, facts, evidence).questions
    if new := [question for question in questions if question.rule not in answered]:
        details.cleared, action.approver = sorted(answered), None
        body = hold(transaction, call, action, new)
        action.state = Stage.STAGED  # `hold` has set it, but the step has to be a compare-and-set.
        actions.step(transaction, action, Stage.HELD, "outcome", body)
        return None
    if action.approver is not None:
        memory.vouch(transaction, action.session, call.scope, facts)
    details.message = ""
    act.prepare(transaction, call, action)
    body = {"policy": call.configuration.loaded.digest}
    return actions.step(transaction, action, Stage.RUNNING, "intent", body)


async def _lapse(
    runtime: "Runtime", seen: Action, why: str, error: PortvaktError | None = None
) -> None:
    def lapse(transaction: Transaction) -> None:
        action = actions.get(transaction, seen.id)
        if action.state is not seen.state:
            return
        if isinstance(error, UnavailableError) and act.postpone(action, transaction.now):
            action.details.message = why
            actions.save(transaction, action, seen.state)
        else:
            decisions.lapse(transaction, action, why)

    await runtime.ledger.commit(lapse)


async def _reconcile(runtime: "Runtime", seen: Action) -> None:
    """We hold its lock, so whoever ran it is gone, has given up, or lost its connection."""
    only_looked = seen.effect in (Effect.READ, Effect.FETCH)
    happened = None if only_looked else await _find_out(runtime, seen)
    if happened is None and seen.state is Stage.UNKNOWN:
        return

    def step(transaction: Transaction, action: Action, to: Stage, message: str) -> None:
        action.details.message, action.details.reply = message, None
        actions.step(transaction, action, to, "outcome", {"message": message})

    # In one commit, so that nobody is told "unknown" when the answer is at hand.
    def conclude(transaction: Transaction) -> None:
        action, now = actions.get(transaction, seen.id), transaction.now
        if action.state is not seen.state:
            return
        if only_looked:
            step(transaction, action, Stage.FAILED, "Its process died while it ran. Call again.")
            return
        if action.state is Stage.RUNNING:
            action.due = now if runtime.ledger.database.local else now + DOUBT_SECONDS
            why = "Its process died, or lost the database, while it ran."
            step(transaction, action, Stage.UNKNOWN, why)
        if happened:
            why = "It was interrupted, and a check shows that it did take effect."
            step(transaction, action, Stage.DONE, why)
        elif happened is not None and (action.due or now) <= now:
            # The agent was told that it would run by itself, and may be long gone.
            again = action.details.waited and action.details.reruns < _MOST_RERUNS
            action.details.reruns += 1
            why = "It was interrupted, and a check shows that it did not take effect."
            step(transaction, action, Stage.STAGED if again else Stage.FAILED, why)

    await runtime.ledger.commit(conclude)


async def _find_out(runtime: "Runtime", action: Action) -> bool | None:
    """Whether an interrupted action had its effect, if anybody can tell."""
    tool = runtime.configuration.tools.get(action.tool)
    if tool is None or action.details.receipt is None:
        return None
    context = Context(action.id, action.customer, frozenset({tool.permission}))
    try:
        return await tool.reconcile(action.details.receipt, context)
    except Exception as error:
        unexpected = not isinstance(error, PortvaktError)
        logger.warning("Cannot reconcile call %s yet: %s", action.id, error, exc_info=unexpected)
        return None
