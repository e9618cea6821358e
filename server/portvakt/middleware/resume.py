"""Actions that have waited: planned and decided again, then applied once, or reconciled."""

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
from portvakt.sessions.session import Caller
from portvakt.store.database import StoreError, Transaction
from portvakt_policies.decision import Evidence
from portvakt_policies.errors import DeniedError, PortvaktError, UnavailableError
from portvakt_tools.contract import Context

if TYPE_CHECKING:
    from portvakt.runtime import Runtime

logger = logging.getLogger(__name__)

_PLAN_AGAIN_SECONDS = 5


async def advance(runtime: "Runtime", action: Action) -> bool:
    """Take an action's next step if it is due. False if another task or process is at it."""
    held = await runtime.locks.try_acquire(action.lock_names)
    if held is None:
        return False
    try:
        action, now = await runtime.ledger.read(lambda t: (actions.get(t, action.id), t.now))
        due = action.due is not None and action.due <= now
        if action.state is Stage.HELD and due:
            await _lapse(runtime, action, "Nobody decided on it in time.")
        elif action.state is Stage.STAGED and due:
            await _run(runtime, action)
        elif action.state in (Stage.RUNNING, Stage.UNKNOWN):
            await _reconcile(runtime, action)
    except MovedOnError:
        pass  # A person cancelled it, or decided, in the meantime.
    finally:
        await runtime.locks.release(held)
    return True


async def _run(runtime: "Runtime", action: Action) -> None:
    session, values = await runtime.ledger.read(
        lambda t: (sessions.get(t, action.session), actions.arguments_of(t, action.id))
    )
    if session is None:
        return await _lapse(runtime, action, "Its session is gone.")
    if session.frozen is not None:
        return None
    host = waiting.host if (waiting := runtime.waiting.get(action.id)) else None
    call = Call(runtime, Request(Caller("", "local"), action.tool, values, host=host), action.id)
    call.session = session
    try:
        if action.tool not in call.configuration.tools and call.configuration.offered:
            raise UnavailableError(f"The server that has {action.tool} is not running.")
        permit(call)
        call.arguments, call.values = call.tool.parse(values)
        call.plan = await call.tool.plan(call.arguments, call.context)
        if seal(call) != action.details.seal:
            raise DeniedError("What it would change is no longer as it was.")
        with anyio.CancelScope(shield=True):
            started = await runtime.ledger.commit(lambda t: _start(t, call), sync=True)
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
        actions.step(transaction, action, Stage.HELD, "outcome", body)
        return None
    if action.approver is not None:
        memory.vouch(transaction, action.session, call.scope, facts)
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
        if isinstance(error, UnavailableError) and act.may_retry(action, transaction.now):
            action.details.message = why
            action.due = transaction.now + _PLAN_AGAIN_SECONDS
            actions.save(transaction, action, seen.state)
        else:
            decisions.lapse(transaction, action, why)

    await runtime.ledger.commit(lapse)


async def _reconcile(runtime: "Runtime", action: Action) -> None:
    """We hold its lock, so whoever ran it is gone or has given up."""

    async def step(to: Stage, message: str) -> None:
        def move(transaction: Transaction) -> None:
            current = actions.get(transaction, action.id)
            current.details.message, current.details.reply = message, None
            actions.step(transaction, current, to, "outcome", {"message": message})

        await runtime.ledger.commit(move)

    if action.state is Stage.RUNNING:
        await step(Stage.UNKNOWN, "Its process died while it ran.")
    tool = runtime.configuration.tools.get(action.tool)
    if tool is None or action.details.receipt is None:
        return
    context = Context(action.id, action.customer, frozenset({tool.permission}))
    try:
        happened = await tool.reconcile(action.details.receipt, context)
    except PortvaktError as error:
        logger.warning("Cannot reconcile call %s yet: %s", action.id, error)
        return
    if happened is not None:
        message = (
            f"It was interrupted, and a check shows that it {'did' if happened else 'did not'}"
        )
        to = Stage.DONE if happened else Stage.FAILED
        await step(to, f"{message} take effect.")
