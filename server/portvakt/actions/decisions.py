"""What people decide. Nothing that an agent can call leads here."""

from dataclasses import dataclass

from portvakt.actions import action as actions
from portvakt.actions import grants
from portvakt.actions.action import Action, MovedOnError, Stage
from portvakt.store.database import Transaction
from portvakt_policies.errors import DeniedError
from portvakt_policies.patterns import name_matches


@dataclass(frozen=True)
class Approver:
    name: str
    channel: str
    """`cli`, `console`, `host` or `api`."""
    groups: tuple[str, ...] = ()


def objection(action: Action, approver: Approver) -> str | None:
    """Why this person may not decide on this call, if there is a reason."""
    terms = action.terms
    if approver.channel == "host" and not terms.in_host:
        return "The policy does not let the host's user decide on this call."
    names = [f"group:{group}" for group in approver.groups]
    # Someone who calls themselves "group:finance" is not thereby in it.
    if not approver.name.casefold().startswith("group:"):
        names.append(approver.name)
    for allowed in terms.approvers:
        if not any(name_matches(name, allowed) for name in names):
            return f"Only these may decide on this call: {', '.join(allowed)}."
    own = (action.details.on_behalf_of or "").casefold() == approver.name.casefold()
    if own and not terms.self_approval:
        return "This call was made on your behalf, so someone else has to decide on it."
    return None


def approve(
    transaction: Transaction, action_id: str, approver: Approver, reach: grants.Reach | None = None
) -> list[Action]:
    """Approve a held call. Returns it, then the other held calls that its grant answers."""
    action = _held(transaction, action_id, approver)
    approved = [_approve(transaction, action, approver, [])]
    if reach is None:
        return approved
    grants.add(transaction, action, reach, approver.name)
    for other in actions.select(
        transaction,
        "finished IS NULL AND deployment = ? AND state = 'held' AND tool = ? AND due > ?"
        " ORDER BY number",
        (action.deployment, action.tool, transaction.now),
    ):
        used, remaining = grants.answer(transaction, other, other.questions, other.terms)
        if not (remaining or objection(other, approver)):
            grants.spend(transaction, used)
            approved.append(_approve(transaction, other, approver, used))
    return approved


def _approve(
    transaction: Transaction, action: Action, approver: Approver, used: list[str]
) -> Action:
    action.approver, action.due = approver.name, transaction.now
    action.details.run_by = transaction.now + action.terms.expire_after
    action.details.postponed, action.details.message = 0, ""
    body = decided(approver, "approved") | ({"grants": used} if used else {})
    return actions.step(transaction, action, Stage.STAGED, "decision", body)


def reject(transaction: Transaction, action_id: str, approver: Approver, reason: str) -> Action:
    action = _held(transaction, action_id, approver)
    action.approver = approver.name
    given = reason.strip() or "none given"
    stop = "" if given.endswith((".", "!", "?")) else "."
    action.details.message = f"A person rejected it. Their reason: {given}{stop}"
    body = decided(approver, "rejected") | {"note": reason}
    return actions.step(transaction, action, Stage.REJECTED, "decision", body)


def cancel(transaction: Transaction, action: Action, approver: Approver) -> Action:
    if action.state in actions.WAITING:
        action.details.message = "A person cancelled it before it ran."
    body = decided(approver, "cancelled")
    return actions.step(transaction, action, Stage.CANCELLED, "outcome", body)


def cancel_session(transaction: Transaction, session: str, by: str) -> int:
    waiting = actions.select(transaction, "session = ? AND state IN ('held', 'staged')", (session,))
    for action in waiting:
        cancel(transaction, action, Approver(by, "revocation"))
    return len(waiting)


def settle(transaction: Transaction, action_id: str, approver: Approver, happened: bool) -> Action:
    """Record what a person found out about a call whose outcome was unknown."""
    action = actions.get(transaction, action_id)
    if action.state is not Stage.UNKNOWN:
        raise MovedOnError(f"Call {action.id} is {action.state}; only an unknown one is settled.")
    if why := objection(action, approver):
        raise DeniedError(why)
    action.details.message = f"A person found that it {'did' if happened else 'did not'} happen."
    action.details.reply = None
    to = Stage.DONE if happened else Stage.FAILED
    return actions.step(transaction, action, to, "outcome", decided(approver, "settled"))


def lapse(transaction: Transaction, action: Action, why: str) -> Action:
    action.details.message = why
    return actions.step(transaction, action, Stage.LAPSED, "outcome", {"message": why})


def lapse_expired(transaction: Transaction) -> None:
    """In every deployment, since one whose policy has changed may never run again."""
    for action in actions.unfinished(transaction):
        if action.has_expired(transaction.now):
            expire(transaction, action)


def expire(transaction: Transaction, action: Action) -> None:
    if action.state is Stage.HELD:
        lapse(transaction, action, "It expired before anybody decided on it.")
    else:
        why = f"Its approval expired before it could run. {action.details.message}"
        lapse(transaction, action, why.strip())


def _held(transaction: Transaction, action_id: str, approver: Approver) -> Action:
    action = actions.get(transaction, action_id)
    if action.state is not Stage.HELD:
        state = "approved" if action.state is Stage.STAGED and action.approver else action.state
        advice = f"`portvakt undo {action.id}` cancels it." if action.state is Stage.STAGED else ""
        more = advice or action.details.message
        raise MovedOnError(f"Call {action.id} is not held: it is {state}. {more}".strip())
    if action.has_expired(transaction.now):
        raise MovedOnError(f"Call {action.id} has expired. The agent has to ask again.")
    if why := objection(action, approver):
        raise DeniedError(why)
    return action


def decided(approver: Approver, decision: str) -> dict[str, object]:
    return {"approver": approver.name, "channel": approver.channel, "decision": decision}
