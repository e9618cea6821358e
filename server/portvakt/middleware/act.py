"""Doing it. A change acts between its synced intent and its recorded outcome."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

import anyio

from portvakt.actions import action as actions
from portvakt.actions.action import Action, MovedOnError, Stage
from portvakt.middleware.call import Call, Reply
from portvakt.middleware.record import closing, record, take_in
from portvakt.middleware.tag import Tagged
from portvakt.sessions import memory
from portvakt.store.database import OutageError, Transaction, UncertainCommitError
from portvakt_policies.errors import (
    FailedError,
    PortvaktError,
    UnavailableError,
    UnknownOutcomeError,
)
from portvakt_policies.vocabulary import Effect, Trust
from portvakt_tools.contract import Result

logger = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 15 * 60
_MOST_TRIES = 300  # About three days.
UNKNOWN_ADVICE = "It may or may not have happened. Do not repeat it; tell the user."
_LARGE_RESULT = 200_000
_CAN_LEAVE_TEXT = (Effect.WRITE, Effect.MESSAGE, Effect.DEPLOY, Effect.IRREVERSIBLE)


async def look(call: Call) -> Reply:
    tagged = await _tag(call, await call.tool.apply(call.plan, call.context))
    return await record(call, tagged.reply, {}, tagged)


async def _tag(call: Call, result: Result) -> Tagged:
    outcome = "failed" if result.is_error else "done"
    if len(result.text) + sum(len(it.get("text") or "") for it in result.blocks) > _LARGE_RESULT:
        return await anyio.to_thread.run_sync(Tagged, call, result, outcome)
    return Tagged(call, result, outcome)


async def _tag_or_withhold(call: Call, result: Result) -> Tagged:
    """A change that has run is done, even if its result cannot be shown."""
    try:
        return await _tag(call, result)
    except PortvaktError as error:
        text = f"The call ran, but its result is withheld. {error}"
        kept = Result(text, trust=Trust.OWN, receipt=result.receipt, is_error=result.is_error)
        return await _tag(call, kept)


def explain(call: Call, error: PortvaktError) -> tuple[Reply, Tagged | None]:
    """An error as a reply, with what others wrote fenced."""
    text = call.configuration.masks.mask(str(error))
    outcome = error.code
    if isinstance(error, UnknownOutcomeError):
        text, outcome = f"The outcome is unknown. {text} {UNKNOWN_ADVICE}", "failed"
    if not error.quoted or not hasattr(call, "tool"):
        return Reply(call.id, outcome, text), None
    trust = Trust.OPEN if call.tool.trust is Trust.OPEN else Trust.SHARED
    origins = call.plan.facts.paths if hasattr(call, "plan") else call.targets
    tagged = Tagged(call, Result(error.quoted, trust=trust, origins=origins), outcome)
    tagged.reply.text = f"{text}\n{tagged.reply.text}"
    return tagged.reply, tagged


def has_large_snapshots(call: Call) -> bool:
    return sum(map(len, call.plan.snapshots.values())) > _LARGE_RESULT


def prepare(transaction: Transaction, call: Call, action: Action) -> None:
    """Store, with the intent, all that has to outlive a crash in the middle of acting."""
    plan, details = call.plan, action.details
    details.receipt, details.undoable = plan.receipt, plan.undoable
    if plan.snapshots:
        rows = [(action.id, name, content) for name, content in plan.snapshots.items()]
        transaction.run_many("INSERT INTO snapshots VALUES (?, ?, ?)", rows)
    if plan.moves:
        memory.carry(transaction, plan.moves)
    if details.open_source and plan.facts.effect in _CAN_LEAVE_TEXT:
        memory.stain(transaction, details.targets, details.open_source)


async def change(call: Call, action: Action) -> Reply:
    """Apply a running action, and record how it went, whatever happens to the request."""
    harmless = call.plan.facts.effect in (Effect.READ, Effect.FETCH)
    unsure = FailedError if harmless else UnknownOutcomeError
    outcome: Tagged | PortvaktError = unsure("The host cancelled the call while it ran.")
    try:
        with anyio.CancelScope(shield=not (harmless or call.tool.cancellable)):
            tag = _tag if harmless else _tag_or_withhold
            outcome = await tag(call, await call.tool.apply(call.plan, call.context))
    except PortvaktError as error:
        outcome = error
    except Exception:
        logger.exception("%s crashed in call %s", call.tool.name, call.id)
        outcome = unsure("The tool crashed; the server's log has the details.")
    finally:
        with anyio.CancelScope(shield=True):
            reply = await _finish(call, action, outcome)
    return reply


async def _finish(call: Call, running: Action, outcome: Tagged | PortvaktError) -> Reply:
    error = outcome if isinstance(outcome, PortvaktError) else None
    if isinstance(outcome, Tagged):
        reply, tagged = outcome.reply, outcome
        to = Stage.FAILED if reply.is_error else Stage.DONE
    else:
        reply, quoted = explain(call, outcome)
        tagged = quoted or Tagged(call, Result(trust=Trust.OWN), reply.outcome)
        to = Stage.UNKNOWN if isinstance(error, UnknownOutcomeError) else Stage.FAILED
    message = call.configuration.masks.mask(str(error)) if error else ""
    body = closing(tagged) | ({"message": message} if error else {})

    def conclude(transaction: Transaction) -> None:
        action = actions.get(transaction, running.id)
        if action.is_erased:
            # Its customer was erased while it ran, and the result must not bring them back.
            actions.step(transaction, action, to, "outcome", {})
            return
        details = action.details
        # After an outage this can come late, or twice.
        same_try = _tries(action) == _tries(running)
        if not same_try or action.state not in (Stage.RUNNING, Stage.UNKNOWN, to):
            raise MovedOnError(f"Call {action.id} has moved on, and is {action.state}.")
        details.message = message
        details.customers = sorted({*details.customers, *tagged.result.customers})
        if tagged.result.receipt:
            details.receipt = (details.receipt or {}) | tagged.result.receipt
        retry = isinstance(error, UnavailableError) and action.state is not Stage.FAILED
        if retry and postpone(action, transaction.now):
            actions.step(transaction, action, Stage.STAGED, "outcome", body)
            return
        trust = take_in(transaction, call, tagged)
        if details.waited:
            details.reply, details.source = asdict(reply), tagged.source
        if action.state is not to:
            actions.step(transaction, action, to, "outcome", body | trust)

    try:
        await call.ledger.commit(conclude)
    except PortvaktError as fault:
        if isinstance(fault, OutageError | UncertainCommitError):
            call.runtime.start_soon(_conclude_later, call, conclude)
        # The intent is on record, so the action will be reconciled. The result is withheld.
        text = f"The call ran, but its outcome could not be recorded. {fault} {UNKNOWN_ADVICE}"
        return Reply(call.id, "failed", text)
    return reply


def _tries(action: Action) -> int:
    return action.details.postponed + action.details.reruns


async def _conclude_later(call: Call, conclude: Callable[[Transaction], None]) -> None:
    """Only this process knows how it went, and not every back end can be asked."""
    while True:
        await anyio.sleep(0.5)
        with suppress(OutageError, UncertainCommitError):
            return await call.ledger.commit(conclude)


def postpone(action: Action, now: float) -> bool:
    """Set a later time for an action whose back end is down. False if it gets no other try."""
    details = action.details
    if not details.waited or details.postponed >= _MOST_TRIES:
        return False
    action.due = now + min(FIRST_PAUSE_SECONDS * 2**details.postponed, _LONGEST_PAUSE_SECONDS)
    details.postponed += 1
    return True
