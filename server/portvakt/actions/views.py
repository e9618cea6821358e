"""An action as an approver sees it."""

from portvakt.actions import grants
from portvakt.actions.action import Action, Stage
from portvakt.inert import inert, inert_line
from portvakt_policies.vocabulary import Effect, Json

_EVERYDAY = {Effect.READ: "low", Effect.WRITE: "medium", Effect.FETCH: "medium"}


def risk(action: Action) -> str:
    return _EVERYDAY.get(Effect(action.effect), "high")


def view(action: Action) -> Json:
    """The texts are as others wrote them. Whatever shows them has to make them inert."""
    details = action.details
    questions = action.questions
    grantable = action.state is Stage.HELD and grants.is_grantable(questions)
    return {
        "id": action.id,
        "call": action.id,
        "state": action.state.value,
        "agent": action.agent,
        "session": action.session,
        "user": action.user_name,
        "customer": action.customer,
        "tool": action.tool,
        "effect": action.effect,
        "risk": risk(action),
        "rule": action.rule,
        "summary": details.summary,
        "reason": details.reason,
        "preview": details.preview,
        "questions": [{"rule": q.rule, "why": q.why, "origin": q.origin} for q in questions],
        "read_lately": details.lately,
        "grant_covers": grants.scope_of(questions) if grantable else None,
        "amount": action.amount,
        "currency": action.currency,
        "undoable": details.undoable,
        "approver": action.approver,
        "message": details.message,
        "created": action.created,
        "due": action.due,
    }


def describe(action: Action) -> str:
    """The whole question as inert text. Only our own lines begin at the margin."""
    details = action.details
    user = f" for {details.on_behalf_of}" if details.on_behalf_of else ""
    customer = f", customer {action.customer}" if action.customer else ""
    # A run of spaces could push words to the start of a wrapped line.
    reason = " ".join(inert_line(details.reason).split()) or "(none given)"
    lines = [
        f"What: {details.summary}",
        f"Who: agent {action.agent}{user}{customer}, with {action.tool} (call {action.id})",
        f"Risk: {risk(action)}; it {'can' if details.undoable else 'cannot'} be undone afterwards",
        *(f"Why it is held: {q.why} {q.origin}".strip() + f" [{q.rule}]" for q in action.questions),
        f"The agent's own reason, unchecked: {reason}",
        *dict.fromkeys(
            f"Read lately: {read['source']} ({read['trust']}"
            + (", SUSPECTED INJECTION)" if read["suspicious"] else ")")
            for read in details.lately
        ),
    ]
    text = "\n".join(map(inert_line, lines))
    if not details.preview:
        return text
    quoted = "\n".join(f"  | {line}" for line in inert(details.preview).split("\n"))
    return f"{text}\nThe exact effect:\n{quoted}"


def grant_scope(action: Action) -> str:
    return inert_line(grants.scope_of(action.questions))
