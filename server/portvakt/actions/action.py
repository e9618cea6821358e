"""An action: a call that changes something or has to wait. One row, and one state machine."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

from portvakt.audit.record import Record
from portvakt.store.database import Row, Transaction
from portvakt_policies.errors import InvalidError, PortvaktError
from portvakt_policies.vocabulary import Json, Question, Terms


class Stage(StrEnum):
    HELD = "held"
    STAGED = "staged"
    RUNNING = "running"
    UNKNOWN = "unknown"
    DONE = "done"
    FAILED = "failed"
    REJECTED = "rejected"
    LAPSED = "lapsed"
    CANCELLED = "cancelled"
    UNDONE = "undone"


_NEXT = {
    Stage.HELD: {Stage.STAGED, Stage.REJECTED, Stage.LAPSED, Stage.CANCELLED},
    Stage.STAGED: {Stage.RUNNING, Stage.HELD, Stage.LAPSED, Stage.CANCELLED},
    Stage.RUNNING: {Stage.DONE, Stage.FAILED, Stage.UNKNOWN, Stage.STAGED},
    Stage.UNKNOWN: {Stage.DONE, Stage.FAILED, Stage.STAGED},
    Stage.DONE: {Stage.UNDONE},
}
WAITING = (Stage.HELD, Stage.STAGED)
UNFINISHED = (*WAITING, Stage.RUNNING, Stage.UNKNOWN)
_MISHAPS = (Stage.UNKNOWN, Stage.FAILED, Stage.LAPSED)
_IN_THE_LOG = {Stage.HELD: "pending", Stage.REJECTED: "denied"}


class MovedOnError(PortvaktError):
    """Someone else took the action's next step first."""


@dataclass(slots=True)
class Details:
    """What is never searched for. Stored as one JSON object, which erasure empties."""

    summary: str = ""
    reason: str = ""
    preview: str = ""
    questions: list[Json] = field(default_factory=list)
    terms: Json = field(default_factory=dict)
    lately: list[Json] = field(default_factory=list)
    """The untrusted content that the session had read shortly before."""
    seal: str = ""
    """A digest of the facts and the precondition. A plan with another is not the one approved."""
    targets: list[str] = field(default_factory=list)
    customers: list[str] = field(default_factory=list)
    receipt: Json | None = None
    undoable: bool = False
    waited: bool = False
    """Whether it was held or staged, so that its arguments were stored."""
    was_held: bool = False
    cleared: list[str] = field(default_factory=list)
    """The rules whose questions a grant has answered."""
    on_behalf_of: str | None = None
    """The token's user, who may not approve unless the terms say so."""
    open_source: str = ""
    message: str = ""
    """Why it ended as it did."""
    reply: Json | None = None
    """The result, kept for an agent that is no longer waiting."""
    source: str = ""
    """Where the text of that result came from."""
    told: bool = False
    """Whether the agent knows that it lapsed."""
    run_by: float = 0
    """When its approval expires."""
    postponed: int = 0
    """How often its back end has been found unreachable."""
    reruns: int = 0
    """How often it has been interrupted, and shown to have had no effect."""
    last_number: int = 0
    """The newest action's number when this one finished. Unlike the clock, it never goes back."""
    ticket: str = ""
    """Makes the host's answer to one question good once."""
    asked: float = 0


@dataclass(slots=True)
class Action:
    id: str
    """The id of the call that made it."""
    number: int
    state: Stage
    deployment: str
    session: str
    agent: str
    user_name: str | None
    customer: str | None
    tool: str
    effect: str
    rule: str
    fingerprint: str
    created: float
    due: float | None = None
    """When it lapses if held, or runs if staged."""
    finished: float | None = None
    approver: str | None = None
    amount: str | None = None
    currency: str | None = None
    payee: str | None = None
    order_key: str | None = None
    details: Details = field(default_factory=Details)

    @property
    def questions(self) -> list[Question]:
        return [
            Question(**{**each, "subjects": tuple(each["subjects"])})
            for each in self.details.questions
        ]

    @property
    def terms(self) -> Terms:
        return Terms(**self.details.terms)

    @property
    def lock_names(self) -> list[str]:
        return [f"action:{self.id}", *self.details.targets]

    @property
    def is_erased(self) -> bool:
        return not self.fingerprint

    def is_due(self, now: float) -> bool:
        """Whether it is staged, and its wait is over."""
        # An approval ends the wait, even if the clock has been set back since.
        approved = self.approver is not None and not self.details.postponed
        return self.state is Stage.STAGED and (approved or (self.due or 0) <= now)

    def has_expired(self, now: float) -> bool:
        """Whether its question, or its approval, has waited too long."""
        if self.state is Stage.HELD:
            return (self.due or 0) <= now
        return self.state is Stage.STAGED and 0 < self.details.run_by <= now


_COLUMNS = [column.name for column in fields(Action)]
_DETAILS = [column.name for column in fields(Details)]
_INSERT = f"INSERT INTO actions ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"


def _stored_details(action: Action) -> str:
    values = ((name, getattr(action.details, name)) for name in _DETAILS)
    return json.dumps({name: value for name, value in values if value or value == {}})


def _action(row: Row) -> Action:
    action = Action(*row)
    action.state = Stage(row[2])
    action.details = Details(**json.loads(row[-1]))
    return action


def select(transaction: Transaction, where: str, parameters: Sequence[Any] = ()) -> list[Action]:
    sql = f"SELECT {', '.join(_COLUMNS)} FROM actions WHERE {where}"
    return [_action(row) for row in transaction.rows(sql, parameters)]


def find(transaction: Transaction, action_id: str) -> Action | None:
    return next(iter(select(transaction, "id = ?", (action_id,))), None)


def get(transaction: Transaction, action_id: str) -> Action:
    action = find(transaction, action_id.strip().lower())
    if action is None:
        raise InvalidError(f"No action has the id {action_id!r}. `portvakt approvals` lists them.")
    return action


def unfinished(transaction: Transaction) -> list[Action]:
    return sorted(select(transaction, "finished IS NULL"), key=lambda action: action.number)


def recent_mishaps(transaction: Transaction, seconds: float) -> list[Action]:
    """Calls that were let through, and then came to nothing, perhaps with no agent there to see."""
    ended = select(
        transaction,
        "number > ? AND state IN ('failed', 'lapsed') AND finished > ? ORDER BY number",
        (_last_number(transaction) - 1000, transaction.now - seconds),
    )
    return [it for it in ended if it.details.waited and (it.approver or not it.details.was_held)]


def _last_number(transaction: Transaction) -> int:
    return int(transaction.rows("SELECT coalesce(max(number), 0) FROM actions")[0][0])


def insert(transaction: Transaction, action: Action, body: Json) -> None:
    action.number = _last_number(transaction) + 1
    values = [getattr(action, name) for name in _COLUMNS[:-1]]
    values[2] = action.state.value
    transaction.run(_INSERT, [*values, _stored_details(action)])
    record(transaction, action, "call", body)


def save(transaction: Transaction, action: Action, expected: Stage) -> None:
    """Compare and set."""
    changed = transaction.run(
        "UPDATE actions SET state = ?, rule = ?, due = ?, finished = ?, approver = ?, details = ?"
        " WHERE id = ? AND state = ?",
        (
            action.state.value,
            action.rule,
            action.due,
            action.finished,
            action.approver,
            _stored_details(action),
            action.id,
            expected.value,
        ),
    )
    if not changed:
        raise MovedOnError(f"Call {action.id} is no longer {expected}.")


def step(transaction: Transaction, action: Action, to: Stage, event: str, body: Json) -> Action:
    """Move an action, freshly read in this transaction, to its next state, with its record."""
    before = action.state
    if to not in _NEXT.get(before, ()):
        raise MovedOnError(
            f"Call {action.id} is already {before}. {action.details.message}".strip()
        )
    # An answer to the question as it stood must not count for one that is asked later.
    action.state, action.details.ticket = to, ""
    if to not in UNFINISHED and action.finished is None:
        action.finished = transaction.now
        if action.details.waited:
            action.details.last_number = _last_number(transaction)
            transaction.run("DELETE FROM action_arguments WHERE action = ?", (action.id,))
    if to in (Stage.STAGED, Stage.FAILED):
        transaction.run("DELETE FROM snapshots WHERE action = ?", (action.id,))
    save(transaction, action, before)
    record(transaction, action, event, body)
    return action


def record(transaction: Transaction, action: Action, event: str, body: Json) -> None:
    who = {"session": action.session, "user": action.user_name, "customer": action.customer}
    outcome = _IN_THE_LOG.get(action.state, action.state.value)
    customers = tuple(action.details.customers)
    transaction.records.append(
        Record(
            action.id, event, action.agent, action.tool, action.rule, outcome, who | body, customers
        )
    )
    news = "approved" if body.get("decision") == "approved" else action.state.value
    noteworthy = action.details.was_held or (action.details.waited and action.state in _MISHAPS)
    if noteworthy and event != "undo" and news not in (Stage.STAGED, Stage.RUNNING):
        transaction.run(
            "INSERT INTO action_events VALUES (?, ?, ?, ?)",
            (action.id, action.deployment, news, transaction.now),
        )


def arguments_of(transaction: Transaction, action_id: str) -> Json:
    """The exact arguments of a waiting action."""
    row = transaction.row("SELECT arguments FROM action_arguments WHERE action = ?", (action_id,))
    if row is None:
        raise MovedOnError(f"Call {action_id} is no longer waiting.")
    arguments: Json = json.loads(row[0])
    return arguments
