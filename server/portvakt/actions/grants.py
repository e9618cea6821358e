"""Standing answers: this tool, for this folder, host or recipient, for a while."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass

from portvakt.actions.action import Action
from portvakt.acts import record_act
from portvakt.store.database import Transaction
from portvakt_policies.errors import InvalidError
from portvakt_policies.subjects import covers, describe
from portvakt_policies.vocabulary import Json, Question, Terms

_ALIVE = "coalesce(calls_left, 1) > 0 AND (expires IS NULL OR expires > ?)"


@dataclass(frozen=True)
class Reach:
    """How far a grant goes, beyond the approved call. With no limit it lasts until revoked."""

    seconds: float | None = None
    calls: int | None = None
    folder: str | None = None
    """A folder above the call's own."""


def is_grantable(questions: Sequence[Question]) -> bool:
    return all(question.subjects and question.waivable for question in questions)


def scope_of(questions: Sequence[Question]) -> str:
    """What a grant for these questions would cover, in words."""
    subjects = dict.fromkeys(subject for question in questions for subject in question.subjects)
    return ", ".join(map(describe, subjects))


def add(transaction: Transaction, action: Action, reach: Reach, approver: str) -> str:
    answers = answers_for(action, reach)
    grant = os.urandom(6).hex()
    expires = None if reach.seconds is None else transaction.now + reach.seconds
    customers = action.details.customers
    stored = json.dumps({"pairs": answers, "terms": action.details.terms, "customers": customers})
    transaction.run(
        "INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (grant, *_holder(action), stored, approver, transaction.now, expires, reach.calls),
    )
    body = {"grant": grant, "for_call": action.id, "for_tool": action.tool, "answers": answers}
    who = {"approver": approver, "user": action.user_name, "customer": action.customer}
    terms = {"expires": expires, "calls": reach.calls}
    record_act(transaction, "grant.add", action.agent, body | who | terms)
    transaction.records[-1].customers += tuple(customers)
    return grant


def answers_for(action: Action, reach: Reach) -> list[tuple[str, str]]:
    """The rules and subjects that a grant made on this call would answer."""
    if not is_grantable(action.questions):
        raise InvalidError("A person has to decide on each call like this. Approve it alone.")
    if reach.seconds is not None and reach.seconds <= 0:
        raise InvalidError("A grant has to last more than 0 seconds.")
    asked = [(it.rule, subject) for it in action.questions for subject in it.subjects]
    if reach.folder is None:
        return asked
    if not any(subject.startswith("folder:") for _, subject in asked):
        raise InvalidError("This call is not about a folder, so none can be named.")
    return [(rule, _widen(subject, reach.folder)) for rule, subject in asked]


def _widen(subject: str, folder: str) -> str:
    if not subject.startswith("folder:"):
        return subject
    wider = f"folder:{os.path.realpath(os.path.expanduser(folder))}"
    if not covers(wider, subject):
        raise InvalidError(f"This call is {describe(subject)}. Name that folder or one above it.")
    return wider


def _holder(action: Action) -> tuple[str, ...]:
    user, customer = action.user_name or "", action.customer or ""
    return action.deployment, action.agent, user, customer, action.tool


def answer(
    transaction: Transaction,
    action: Action,
    questions: Sequence[Question],
    terms: Terms,
) -> tuple[list[str], list[Question]]:
    """The grants that answer some of the questions, and the questions that remain."""
    if not questions:
        return [], []
    rows = transaction.rows(
        "SELECT id, answers FROM grants WHERE deployment = ? AND agent = ? AND user_name = ?"
        f" AND customer = ? AND tool = ? AND {_ALIVE} ORDER BY created",
        (*_holder(action), transaction.now),
    )
    granted = [
        (grant, *pair)
        for grant, stored in ((grant, json.loads(answers)) for grant, answers in rows)
        if _as_strict(Terms(**stored["terms"]), terms)
        for pair in stored["pairs"]
    ]
    used: dict[str, None] = {}
    remaining = []
    for question in questions:
        covering = [
            next(
                (g for g, rule, it in granted if rule == question.rule and covers(it, subject)), ""
            )
            for subject in question.subjects
        ]
        if is_grantable([question]) and all(covering):
            used |= dict.fromkeys(covering)
        else:
            remaining.append(question)
    return list(used), remaining


def _as_strict(made: Terms, needed: Terms) -> bool:
    """Whether anyone who could have made the grant could also decide on this call."""
    return (
        made.in_host <= needed.in_host
        and made.self_approval <= needed.self_approval
        and set(map(tuple, needed.approvers)) <= set(map(tuple, made.approvers))
    )


def spend(transaction: Transaction, used: Sequence[str]) -> None:
    sql = "UPDATE grants SET calls_left = calls_left - 1 WHERE id = ?"
    transaction.run_many(sql, [(grant,) for grant in used])


def revoke(transaction: Transaction, grant: str, *, by: str) -> None:
    grant = grant.strip().lower()
    row = transaction.row("SELECT agent FROM grants WHERE id = ?", (grant,))
    if row is None:
        raise InvalidError(f"No grant has the id {grant!r}. `portvakt grants list` shows them.")
    transaction.run("DELETE FROM grants WHERE id = ?", (grant,))
    record_act(transaction, "grant.revoke", row[0], {"grant": grant, "by": by})


def list_grants(transaction: Transaction) -> list[Json]:
    names = ("id", "agent", "user", "customer", "tool", "approver", "expires", "calls_left")
    rows = transaction.rows(
        "SELECT id, agent, user_name, customer, tool, approver, expires, calls_left, answers"
        f" FROM grants WHERE {_ALIVE} ORDER BY created",
        (transaction.now,),
    )
    return [dict(zip(names, row, strict=False)) | {"covers": _covers(row[-1])} for row in rows]


def _covers(stored: str) -> str:
    return "; ".join(f"{rule} {describe(it)}" for rule, it in json.loads(stored)["pairs"])


def erase(transaction: Transaction, customer: str) -> None:
    """A grant can hold a customer's address even if its session was bound to someone else."""
    for grant, bound, stored in transaction.rows("SELECT id, customer, answers FROM grants"):
        if customer in (bound, *json.loads(stored)["customers"]):
            transaction.run("DELETE FROM grants WHERE id = ?", (grant,))


def prune(transaction: Transaction) -> None:
    transaction.run(f"DELETE FROM grants WHERE NOT ({_ALIVE})", (transaction.now,))
