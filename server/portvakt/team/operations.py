"""What the admin API can do. Its routes and its OpenAPI description both come from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from portvakt.actions import action as actions
from portvakt.actions import decisions, views
from portvakt.actions.action import Action, Stage
from portvakt.actions.decisions import Approver
from portvakt.acts import record_act
from portvakt.sessions import session as sessions
from portvakt.sessions import tokens
from portvakt.store.database import Transaction
from portvakt.team.web import Refusal
from portvakt_policies.policy import Policy
from portvakt_policies.section import Duration
from portvakt_policies.tokens import check_token_request

_LINE = r"^[^\x00-\x1f]+$"
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300, pattern=_LINE)]
Texts = Annotated[list[Text], Field(max_length=100)]


class Given(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class NewSession(Given):
    agent: Text
    user: Text | None = Field(default=None, description="On whose behalf the agent acts.")
    customer: Text | None = None
    ttl: Duration = Field(default=tokens.DEFAULT_TTL, description='Seconds, or like "30m".')
    permissions: Texts | None = Field(default=None, description="Narrows the agent's.")
    destinations: Texts = Field(default=[], description="Addresses or hosts that the user named.")


class Page(Given):
    limit: int = Field(default=100, ge=1, le=1000)
    after: Text | None = Field(default=None, description="The `next` of the page before.")


class SessionPage(Page):
    ended: bool = Field(default=False, description="Also sessions that have ended.")


class ApprovalPage(Page):
    state: Stage = Stage.HELD
    session: Text | None = Field(default=None, description="Only this session's calls.")


class Decision(Given):
    approver: Text = Field(description="Who decided, named as tokens name their users.")
    groups: Texts = Field(default=[], description="That person's groups, for `group:NAME` rules.")

    @field_validator("approver")
    @classmethod
    def _is_a_person(cls, name: str) -> str:
        if name.casefold().startswith("group:"):
            raise ValueError("name the person here, and the group in groups")
        return name


class Rejection(Decision):
    reason: str = Field(max_length=2000, description="What the agent is told.")


class IssuedSession(BaseModel):
    id: str
    token: str = Field(description="It cannot be shown again.")
    expires: datetime


class Session(BaseModel):
    id: str
    kind: str
    agent: str
    user: str | None
    customer: str | None
    created: datetime
    expires: datetime | None
    state: str
    tainted: bool


class Sessions(BaseModel):
    sessions: list[Session]
    next: str | None


class Revoked(BaseModel):
    cancelled: int = Field(description="How many held and staged calls were cancelled.")


class Question(BaseModel):
    rule: str
    why: str
    origin: str


class Reading(BaseModel):
    source: str
    trust: str
    suspicious: bool


class Approval(BaseModel):
    """Its texts may be an agent's or a stranger's. Show them as text, never as markup."""

    id: str
    state: Stage
    agent: str
    session: str
    user: str | None
    customer: str | None
    tool: str
    effect: str
    risk: str
    rule: str
    summary: str
    preview: str = Field(description="The exact effect. Show it to whoever decides.")
    reason: str = Field(description="The agent's own account, unchecked.")
    questions: list[Question]
    read_lately: list[Reading]
    amount: str | None
    currency: str | None
    undoable: bool
    approver: str | None
    message: str
    created: datetime
    due: datetime | None = Field(description="When it lapses if held, or runs if staged.")


class Approvals(BaseModel):
    approvals: list[Approval]
    next: str | None


@dataclass(frozen=True)
class Asked:
    transaction: Transaction
    policy: Policy
    by: str
    id: str
    """From the path."""


def issue_session(asked: Asked, given: NewSession) -> dict[str, Any]:
    """Issue a token for an agent."""
    check_token_request(asked.policy, given.agent, given.ttl, given.permissions)
    issued = tokens.issue(asked.transaction, by=asked.by, **given.model_dump())
    return {"id": issued.session, "token": issued.token, "expires": issued.expires}


def list_sessions(asked: Asked, given: SessionPage) -> dict[str, Any]:
    """List the sessions of tokens and of company sign-in."""
    rows = asked.transaction.rows(
        "SELECT * FROM (SELECT id, kind, agent, user_name, customer, created, expires,"
        " coalesce(ending, CASE WHEN expires <= ? THEN 'expired' ELSE 'active' END) AS state,"
        " tainted_until > ? FROM sessions WHERE kind != 'local' AND id > ?) AS listed"
        f" {'' if given.ended else 'WHERE state = ' + repr('active')} ORDER BY id LIMIT ?",
        (asked.transaction.now, asked.transaction.now, given.after or "", given.limit),
    )
    found = [dict(zip(Session.model_fields, row, strict=True)) for row in rows]
    return {"sessions": found, "next": _next(found, given)}


def revoke_session(asked: Asked, _: Given) -> dict[str, Any]:
    """End a session now, and cancel its held and staged calls."""
    if sessions.get(asked.transaction, asked.id) is None:
        raise Refusal(404, "not_found", "No session has that id.")
    return {"cancelled": tokens.revoke(asked.transaction, asked.id, by=asked.by)}


def list_approvals(asked: Asked, given: ApprovalPage) -> dict[str, Any]:
    """List held calls, or those in another state, oldest first."""
    where = {
        "state = ?": given.state.value,
        "number > ?": _action(asked, given.after).number if given.after else 0,
    }
    if given.session:
        where["session = ?"] = given.session
    unfinished = "finished IS NULL AND " if given.state in actions.UNFINISHED else ""
    sql = f"{unfinished}{' AND '.join(where)} ORDER BY number LIMIT ?"
    selected = actions.select(asked.transaction, sql, (*where.values(), given.limit))
    found = [views.view(action) for action in selected]
    return {"approvals": found, "next": _next(found, given)}


def show_approval(asked: Asked, _: Given) -> dict[str, Any]:
    """Show one call, in any state."""
    return views.view(_action(asked, asked.id))


def approve(asked: Asked, given: Decision) -> dict[str, Any]:
    """Let a held call run, once, in the name of a person."""
    action = _action(asked, asked.id)
    approver = _vouch(asked, action, given)
    return views.view(decisions.approve(asked.transaction, action.id, approver)[0])


def reject(asked: Asked, given: Rejection) -> dict[str, Any]:
    """Refuse a held call, in the name of a person."""
    action = _action(asked, asked.id)
    approver = _vouch(asked, action, given)
    return views.view(decisions.reject(asked.transaction, action.id, approver, given.reason))


def _vouch(asked: Asked, action: Action, given: Decision) -> Approver:
    """We have only the application's word for who decided, so the log says whose word it was."""
    body = {"action": action.id, "by": asked.by, "approver": given.approver, "groups": given.groups}
    record_act(asked.transaction, "admin.decide", action.agent, body)
    return Approver(given.approver, "api", tuple(given.groups))


def _action(asked: Asked, action_id: str) -> Action:
    if (action := actions.find(asked.transaction, action_id)) is None:
        raise Refusal(404, "not_found", "No call has that id.")
    return action


def _next(found: list[dict[str, Any]], given: Page) -> str | None:
    return found[-1]["id"] if len(found) == given.limit else None


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    work: Callable[[Asked, Any], dict[str, Any]]
    takes: type[Given]
    """The body of a POST, and otherwise the query."""
    gives: type[BaseModel]
    status: int = 200

    @property
    def scope(self) -> str:
        return self.path.split("/")[1]


PREFIX = "/admin/v1"
OPERATIONS = (
    Operation("POST", "/sessions", issue_session, NewSession, IssuedSession, 201),
    Operation("GET", "/sessions", list_sessions, SessionPage, Sessions),
    Operation("DELETE", "/sessions/{id}", revoke_session, Given, Revoked),
    Operation("GET", "/approvals", list_approvals, ApprovalPage, Approvals),
    Operation("GET", "/approvals/{id}", show_approval, Given, Approval),
    Operation("POST", "/approvals/{id}/approve", approve, Decision, Approval),
    Operation("POST", "/approvals/{id}/reject", reject, Rejection, Approval),
)
