"""What an application does as the operator: sessions and approvals. Never hand this to a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self

from portvakt.actions import action as actions
from portvakt.actions import decisions, views
from portvakt.actions.action import Action, Stage
from portvakt.actions.decisions import Approver
from portvakt.actions.grants import Reach
from portvakt.sessions import tokens
from portvakt.state import State, os_user
from portvakt_policies.errors import InvalidError
from portvakt_policies.loading import load_policy
from portvakt_policies.section import seconds
from portvakt_policies.tokens import check_token_request

Duration = str | float | timedelta
"""Such as `"30m"`. A number is seconds."""


@dataclass(frozen=True)
class Session:
    id: str
    token: str = field(repr=False)
    """Only its hash is stored, so it cannot be had again."""
    expires: datetime


@dataclass(frozen=True)
class Approval:
    """A call that has to wait. Others wrote its texts: escape them where you show them."""

    id: str
    state: str
    tool: str
    agent: str
    session: str
    user: str | None
    customer: str | None
    summary: str
    preview: str
    reason: str
    """The agent's own account, unchecked."""
    questions: tuple[str, ...]
    """Why it is held."""
    description: str
    """All of the question as text that is safe to print in a terminal."""


class Control:
    """Works on the store, so it reaches every server that shares it. Methods block briefly."""

    def __init__(
        self,
        policy: str | os.PathLike[str] | None = None,
        *,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """With a policy, a session that it would not accept is refused at once."""
        self._policy = None if policy is None else load_policy(os.fspath(policy)).name
        self._state = State(os.environ if environment is None else environment)

    def issue_session(
        self,
        agent: str,
        *,
        user: str | None = None,
        customer: str | int | None = None,
        ttl: Duration = tokens.DEFAULT_TTL,
        permissions: Sequence[str] | None = None,
        destinations: Sequence[str] = (),
    ) -> Session:
        """`permissions` narrows the agent's. `destinations` are those that the user named."""
        life = _seconds(ttl)
        narrowed = None if permissions is None else _names(permissions)
        policy = load_policy(self._policy).policy if self._policy else None
        check_token_request(policy, agent, life, narrowed)
        issued = self._state.change(
            lambda transaction: tokens.issue(
                transaction,
                by=os_user(),
                agent=agent,
                ttl=life,
                user=user,
                customer=None if customer is None else str(customer),
                permissions=narrowed,
                destinations=_names(destinations),
            )
        )
        return Session(issued.session, issued.token, datetime.fromtimestamp(issued.expires, UTC))

    def revoke_session(self, session: Session | str) -> int:
        """End a session, or that of a token or id. Returns how many waiting calls it cancelled."""
        named = session.id if isinstance(session, Session) else session
        return self._state.change(lambda it: tokens.revoke(it, named, by=os_user()))

    def approvals(self, state: str = "held") -> list[Approval]:
        """The calls that wait for a person, or else those that are `staged` or `unknown`."""
        if state not in (Stage.HELD, Stage.STAGED, Stage.UNKNOWN):
            raise InvalidError(f"state is {state!r}. Choose from: held, staged, unknown.")
        waiting, now = self._state.read(lambda it: (actions.unfinished(it), it.now))
        return [
            _approval(action)
            for action in waiting
            if action.state == state and (state != Stage.HELD or (action.due or 0) > now)
        ]

    def approve(
        self,
        call: str,
        *,
        by: str,
        groups: Sequence[str] = (),
        grant_for: Duration | None = None,
        grant_calls: int | None = None,
    ) -> None:
        """Let a held call run once, in the name of a person whom you have identified.

        With `grant_for` or `grant_calls`, calls like it run too.
        """
        if grant_calls is not None and grant_calls < 1:
            raise InvalidError("grant_calls must be 1 or more. Leave it out to approve one call.")
        life = None if grant_for is None else _seconds(grant_for)
        reach = None if life is None and grant_calls is None else Reach(life, grant_calls)
        self._state.change(lambda it: decisions.approve(it, call, approver(by, groups), reach))

    def reject(self, call: str, *, by: str, reason: str, groups: Sequence[str] = ()) -> None:
        """Refuse a held call. The agent is told the reason."""
        self._state.change(lambda it: decisions.reject(it, call, approver(by, groups), reason))

    def settle(self, call: str, *, by: str, happened: bool, groups: Sequence[str] = ()) -> None:
        """Record what a person found out about a call whose outcome is unknown."""
        self._state.change(lambda it: decisions.settle(it, call, approver(by, groups), happened))

    def close(self) -> None:
        self._state.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def approver(name: str, groups: Sequence[str] = ()) -> Approver:
    if not name.strip():
        raise InvalidError("by is empty. Name the person who decided: it goes on record.")
    return Approver(name.strip(), "api", _names(groups))


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _seconds(duration: Duration) -> float:
    try:
        life = seconds(duration.total_seconds() if isinstance(duration, timedelta) else duration)
    except ValueError as error:
        raise InvalidError(f"{error}.") from None
    if life <= 0:
        raise InvalidError("A duration must be more than 0.")
    return life


def _approval(action: Action) -> Approval:
    return Approval(
        id=action.id,
        state=action.state.value,
        tool=action.tool,
        agent=action.agent,
        session=action.session,
        user=action.user_name,
        customer=action.customer,
        summary=action.details.summary,
        preview=action.details.preview,
        reason=action.details.reason,
        questions=tuple(question.why for question in action.questions),
        description=views.describe(action),
    )
