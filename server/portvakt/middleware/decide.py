"""Run, stage, hold or refuse. The decision commits with its record and its share of any budget."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from pydantic_core import to_json

from portvakt.actions import action as actions
from portvakt.actions import budgets, grants, repeats
from portvakt.actions.action import Action, Details, Stage
from portvakt.middleware.act import has_large_snapshots, prepare
from portvakt.middleware.call import Call
from portvakt.middleware.identify import check_standing
from portvakt.middleware.record import LARGE_ARGUMENT, digest, digest_once, opening, report_alerts
from portvakt.sessions import memory, seen
from portvakt.sessions import session as sessions
from portvakt.store.database import Transaction
from portvakt_policies import gate
from portvakt_policies.decision import Decision, Evidence
from portvakt_policies.errors import DeniedError
from portvakt_policies.vocabulary import Effect, Json, Question

MAX_HELD = 40
MAX_PREVIEW = 400_000
_UNTAINTED, _TAINTED = Evidence(), Evidence(tainted=True)


def only_looks(call: Call) -> bool:
    """Whether the call is a read that may run with no more ado."""
    facts = call.plan.facts
    if facts.effect is not Effect.READ or facts.urls:
        return False
    decision = call.rules.decide(
        call.values, facts, _TAINTED if call.session.tainted else _UNTAINTED
    )
    call.rule = decision.rule
    return not decision.questions


def fingerprint(call: Call) -> str:
    """The same for calls with the same session, tool and arguments."""

    def canonical(value: object) -> object:
        if isinstance(value, dict):
            return {name: canonical(value[name]) for name in sorted(value)}
        if isinstance(value, list):
            return [canonical(item) for item in value]
        if isinstance(value, str):
            return f"#{digest_once(call, value)}" if len(value) > LARGE_ARGUMENT else f"={value}"
        return value

    parts = [call.session.id, call.tool.name, canonical(call.values)]
    return hashlib.sha256(to_json(parts)).hexdigest()


def seal(call: Call) -> str:
    """Changes if the call would do something else. What others have been paid is not part of it."""
    facts, money = call.plan.facts, call.plan.facts.money
    paid = money and (money.amount, money.currency, money.payee, money.order)
    return digest(repr((replace(facts, money=None, concerns=()), paid, call.plan.precondition)))


async def admit(call: Call, mark: str) -> Action:
    """Store the call as a running, staged or held action, or find the held one that it repeats."""
    outward = await _ask_the_gate(call)
    body = opening(call)

    def attempt(transaction: Transaction, preview: str | None) -> Action | None:
        earlier = repeats.latest(transaction, mark)
        if earlier is not None and repeats.joins(transaction, earlier):
            return earlier
        # Planning takes time, in which the session may have been revoked, frozen or tainted.
        call.session = sessions.get(transaction, call.session.id) or replace(
            call.session, ending="erased"
        )
        check_standing(call.session, call.configuration.policy)
        action = _draft(call, mark, transaction.now)
        evidence = _evidence(transaction, call, action, outward)
        decision = call.rules.decide(call.values, call.plan.facts, evidence)
        action.rule = decision.rule
        used: list[str] = []
        questions: list[Question] = []
        if decision.questions:
            terms = call.rules.terms(call.values, call.plan.facts, call.session.tainted)
            used, questions = grants.answer(transaction, action, decision.questions, terms)
        if questions or call.plan.delay > 0:
            if preview is None:
                return None
            action.details.preview, action.details.waited = preview, True
            transaction.run(
                "INSERT INTO action_arguments VALUES (?, ?)", (call.id, json.dumps(call.values))
            )
        more: Json = {"summary": action.details.summary}
        if questions:
            _refuse_a_flood(transaction, call)
            # Grants are spent only on calls that they let run, so all questions go to the person.
            more |= hold(transaction, call, action, decision.questions)
        elif used:
            grants.spend(transaction, used)
            action.details.cleared = [question.rule for question in decision.questions]
            action.rule, more["grants"] = f"grant:{used[0]}", used
        if not questions:
            if call.plan.delay > 0:
                action.state, action.due = Stage.STAGED, transaction.now + call.plan.delay
            else:
                prepare(transaction, call, action)
        actions.insert(transaction, action, body | more)
        if call.alerts:
            report_alerts(transaction, call)
        return action

    # A preview can be costly, so it is made only once the call turns out to need one.
    preview = None
    commit = partial(call.ledger.commit, sync=True, slow=has_large_snapshots(call))
    while not (action := await commit(partial(attempt, preview=preview))):
        preview = await preview_of(call)
    return action


async def foresee(call: Call) -> Decision:
    """What `admit` would decide, grants aside. It stores nothing."""
    outward = await _ask_the_gate(call)

    def decide(transaction: Transaction) -> Decision:
        action = _draft(call, fingerprint(call), transaction.now)
        evidence = _evidence(transaction, call, action, outward)
        return call.rules.decide(call.values, call.plan.facts, evidence)

    return await call.ledger.read(decide)


async def preview_of(call: Call) -> str:
    text = await call.tool.preview(call.plan)
    if not text:
        text = json.dumps(call.values, indent=2, ensure_ascii=False)
    text = call.configuration.masks.mask(text)
    if len(text) > MAX_PREVIEW:
        return (
            f"[Only the first {MAX_PREVIEW:,} of {len(text):,} characters:]\n{text[:MAX_PREVIEW]}"
        )
    return text


def hold(
    transaction: Transaction, call: Call, action: Action, questions: Sequence[Question]
) -> Json:
    """Give an action all that its approver needs. Returns what its record adds."""
    details, session, mask = action.details, call.session, call.configuration.masks.mask
    questions = [replace(it, why=mask(it.why), origin=mask(it.origin)) for it in questions]
    terms = call.rules.terms(call.values, call.plan.facts, session.tainted)
    action.state, action.rule = Stage.HELD, questions[0].rule
    action.due = transaction.now + terms.expire_after
    details.was_held, details.terms = True, asdict(terms)
    details.questions = [asdict(question) for question in questions]
    details.lately = memory.lately(transaction, session.id)
    details.on_behalf_of = None if session.kind == "local" else session.user
    asked = [{"rule": it.rule, "why": it.why, "origin": it.origin} for it in questions]
    return {"questions": asked, "message": " ".join(question.why for question in questions)}


async def _ask_the_gate(call: Call) -> tuple[Question, ...]:
    facts, session = call.plan.facts, call.session
    if facts.effect not in (Effect.MESSAGE, Effect.FETCH) and not (
        facts.urls or facts.bound or facts.recipients
    ):
        return ()

    def ask(transaction: Transaction) -> tuple[Question, ...]:
        knowledge = memory.recall(transaction, session.id, call.scope, facts, session.destinations)
        return tuple(gate.questions(facts, call.configuration.policy.gate, knowledge))

    return await call.ledger.read(ask, slow=True)


def _draft(call: Call, mark: str, now: float) -> Action:
    session, plan = call.session, call.plan
    details = Details(
        summary=call.configuration.masks.mask(plan.summary) or f"Call {call.tool.name}",
        reason=call.reason,
        seal=seal(call),
        targets=list(call.targets),
        customers=list(plan.customers),
        undoable=plan.undoable,
        open_source=session.open_source,
    )
    action = Action(
        id=call.id,
        number=0,
        state=Stage.RUNNING,
        deployment=call.configuration.deployment.id,
        session=session.id,
        agent=session.agent,
        user_name=session.user,
        customer=session.customer,
        tool=call.tool.name,
        effect=plan.facts.effect.value,
        rule="",
        fingerprint=mark,
        created=now,
        details=details,
    )
    if plan.facts.money is not None:
        budgets.set_share(action, plan.facts.money)
    return action


def _evidence(
    transaction: Transaction, call: Call, action: Action, outward: tuple[Question, ...]
) -> Evidence:
    facts = call.plan.facts
    return Evidence(
        tainted=call.session.tainted,
        gate=outward,
        alerts=tuple(alert.why for alert in call.alerts),
        overwrites_unseen=bool(facts.overwrites)
        and not seen.has_seen(transaction, call.session.id, facts.overwrites),
        repeats=repeats.would_double(transaction, action),
        spent=budgets.spent(transaction, action, facts.money) if facts.money else {},
    )


def _refuse_a_flood(transaction: Transaction, call: Call) -> None:
    ((held,),) = transaction.rows(
        "SELECT count(*) FROM actions WHERE finished IS NULL AND deployment = ?"
        " AND state = 'held' AND session = ?",
        (call.configuration.deployment.id, call.session.id),
    )
    if held >= MAX_HELD:
        raise DeniedError(
            f"This session already has {held} calls waiting for a person. Ask the user to decide "
            "on those first.",
            rule="too-many-held",
        )
