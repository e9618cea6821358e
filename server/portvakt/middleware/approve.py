"""Waiting for a person, and telling the agent where its action stands."""

import time
from asyncio import Task
from dataclasses import replace

import anyio

from portvakt.actions import action as actions
from portvakt.actions import repeats
from portvakt.actions.action import Action, Stage
from portvakt.actions.checking import CHECK_APPROVAL
from portvakt.middleware import elicit
from portvakt.middleware.act import UNKNOWN_ADVICE
from portvakt.middleware.call import Call, Reply
from portvakt.middleware.record import record
from portvakt.middleware.resume import advance
from portvakt.middleware.tag import Tagged
from portvakt.store.database import Transaction
from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Trust
from portvakt_tools.contract import Result

_POLL_SECONDS = 0.1
_PROGRESS_SECONDS = 2
_DIALOG_SECONDS = 3
_RUN_SECONDS = 5
_OUTCOMES = {Stage.DONE: "done", Stage.FAILED: "failed", Stage.UNKNOWN: "failed"}


async def joined(call: Call, mark: str) -> Action | None:
    """The earlier action that this call repeats or asks about."""

    def find(transaction: Transaction) -> Action | None:
        if call.tool is not CHECK_APPROVAL:
            earlier = repeats.latest(transaction, mark)
            return earlier if earlier and repeats.joins(transaction, earlier) else None
        named = actions.find(transaction, call.arguments.id.strip().lower())
        if named is None or named.session != call.session.id:
            raise InvalidError("id: this session has no such call. Use the id from its reply.")
        return named

    return await call.ledger.read(find)


async def await_outcome(call: Call, action: Action) -> Reply:
    reply = Reply(call.id, "pending", "")
    waiting = call.runtime.waiting
    waiting[action.id] = call.request
    try:
        reply, action = await _outcome(call, action)
    finally:
        if waiting.get(action.id) is call.request:
            del waiting[action.id]
        if action.id != call.id:
            with anyio.CancelScope(shield=True):
                await _record_joining(call, action, reply)
    return reply


async def _record_joining(call: Call, action: Action, reply: Reply) -> None:
    """A kept result may be collected days after it ran, so the session takes it in anew."""
    customers = tuple(action.details.customers)
    marked = Result(reply.text, trust=Trust.OWN, masked=True, customers=customers)
    tagged = Tagged(call, marked, reply.outcome)
    tagged.reply, tagged.source = reply, action.details.source or action.tool
    call.rule = "joined"
    await record(call, reply, {"joined": action.id}, tagged)
    call.recorded = True


async def _outcome(call: Call, action: Action) -> tuple[Reply, Action]:
    host = call.request.host
    dialog = None
    if host is not None and call.tool is not CHECK_APPROVAL and elicit.may_ask(call, action):
        if host.asks == "live":
            dialog = call.runtime.dialogs.open(call, host, action)
        elif host.answered is not None:
            await elicit.take_answer(call, action, *host.answered)
        else:
            question = (await elicit.issue_ticket(call, action), elicit.form_for(action))
            return replace(_report(call, action, 0), question=question), action
    action, now = await _wait(call, action.id, dialog)
    if action.state is Stage.LAPSED and not action.details.told:
        await call.ledger.commit(lambda transaction: _note_told(transaction, action.id))
    return _report(call, action, now), action


def _note_told(transaction: Transaction, action_id: str) -> None:
    action = actions.get(transaction, action_id)
    action.details.told = True
    actions.save(transaction, action, action.state)


async def _wait(call: Call, action_id: str, dialog: "Task[None] | None") -> tuple[Action, float]:
    """Until the action is over or staged for later, or the call has waited long enough."""
    host, runtime = call.request.host, call.runtime
    started = time.monotonic()
    next_progress = 0.0
    announced = False
    pushed: set[tuple[Stage, float | None]] = set()
    pause = _POLL_SECONDS
    while True:
        action, now = await call.ledger.read(lambda t: (actions.get(t, action_id), t.now))
        waited = time.monotonic() - started
        patience = runtime.approval_wait
        moves = action.is_due(now) or action.has_expired(now)
        if moves or action.state is Stage.RUNNING:
            patience += _RUN_SECONDS
        elif action.state is not Stage.HELD:
            return action, now
        elif dialog is not None and not dialog.done():
            patience = max(patience, _DIALOG_SECONDS)
        elif not announced:
            announced = True
            runtime.nobody_was_asked(action)
        if waited >= patience:
            return action, now
        if moves and (action.state, action.due) not in pushed:
            # Housekeeping would get to it too, but only on its next round.
            pushed.add((action.state, action.due))
            runtime.start_soon(advance, runtime, action)
            pause = _POLL_SECONDS / 20
        if host is not None and waited >= next_progress:
            next_progress = waited + _PROGRESS_SECONDS
            what = "a person to decide on" if action.state is Stage.HELD else "the outcome of"
            await host.progress(waited, None, f"Waiting for {what} {action.id}")
        await anyio.sleep(pause)
        pause = min(pause * 1.5, _POLL_SECONDS)


def _report(call: Call, action: Action, now: float) -> Reply:
    details = action.details
    if details.reply is not None and action.state in _OUTCOMES:
        reply = Reply(**details.reply)
        reply.call, reply.trust = call.id, Trust(reply.trust)
    else:
        reply = Reply(call.id, *_standing(action, now))
        if action.state is Stage.HELD and "open_console" in call.access.tools:
            reply.text += " open_console shows the user the page on which to decide."
    reply.approval = action.id if details.was_held else None
    if action.id != call.id and call.tool is not CHECK_APPROVAL and not _is_a_retry(call):
        note = f"This repeats call {action.id} and joins it; nothing is done twice."
        reply.text = f"{note}\n{reply.text}"
        if isinstance(reply.data, dict) and "outputSchema" not in call.tool.definition():
            reply.data = {"portvakt_note": note} | reply.data
    return reply


def _is_a_retry(call: Call) -> bool:
    """To the model, a host's retry with the user's answer is still the first call."""
    return call.request.host is not None and call.request.host.answered is not None


def _standing(action: Action, now: float) -> tuple[str, str]:
    details = action.details
    later = f'check_approval(id="{action.id}") gives the outcome.'
    match action.state:
        case Stage.HELD:
            why = " ".join(question.why for question in action.questions)
            return "pending", (
                f"Not done: a person has to approve this first. {why} Tell the user that they can "
                f"decide in `portvakt console`, or with `portvakt approve {action.id}`. "
                f"It runs by itself once approved, and {later}"
            )
        case Stage.STAGED if action.approver is None:
            seconds = max((action.due or now) - now, 0)
            wait = f"{seconds / 60:.0f} minutes" if seconds > 90 else f"{seconds:.0f} seconds"
            return "staged", (
                f"Staged, not done yet: {details.summary.rstrip('.')}. It is waiting, and goes "
                f"ahead in {wait} unless a person cancels it with `portvakt undo {action.id}`. "
                f"Do not repeat it; {later} {details.message}"
            ).strip()
        case Stage.STAGED | Stage.RUNNING:
            text = f"It is cleared, and has not finished yet; {later} {details.message}"
            return "pending", text.strip()
        case Stage.UNKNOWN:
            return "failed", f"The outcome is unknown. {details.message} {UNKNOWN_ADVICE}"
        case Stage.DONE | Stage.FAILED:
            return _OUTCOMES[action.state], f"It is {action.state}. {details.message}".strip()
        case Stage.LAPSED:
            return (
                "denied",
                f"Not done: it lapsed. {details.message} Call again if it is still wanted.",
            )
        case Stage.UNDONE:
            return "denied", "It ran, and then a person undid it. Ask the user before trying again."
    return "denied", f"Not done. {details.message} Ask the user before trying again."
