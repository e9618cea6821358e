"""What a policy lets a token be."""

from collections.abc import Sequence

from portvakt_policies.errors import InvalidError
from portvakt_policies.loading import suggestion
from portvakt_policies.policy import Policy


def check_token_request(
    policy: Policy | None, agent: str, ttl: float, permissions: Sequence[str] | None
) -> None:
    """With no policy at hand only the default life is checked. Servers check the rest."""
    longest = (policy or Policy()).sessions.max_ttl
    if not 0 < ttl <= longest:
        raise InvalidError(
            f"A token lasts more than 0 and at most {longest / 60:g} minutes. "
            "Ask for less, or raise sessions.max_ttl in the policy."
        )
    if policy is None:
        return
    check_agent(policy, agent)
    for permission in permissions or ():
        if not policy.permits(agent, permission):
            raise InvalidError(f"The agent {agent!r} lacks {permission!r}; a token only narrows.")


def check_agent(policy: Policy, agent: str) -> None:
    if agent not in policy.agents:
        raise InvalidError(f"The policy has no agent {agent!r}. {suggestion(agent, policy.agents)}")
