"""The smallest policy that covers what was really used."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import tomlkit

from portvakt.deployment import Deployment
from portvakt.inert import inert_line
from portvakt_policies.built_in import PERMISSION_OF
from portvakt_policies.names import UPSTREAM_PREFIX
from portvakt_policies.policy import Policy
from portvakt_policies.vocabulary import Json

Usage = Mapping[str, Counter[str]]
"""Calls by agent and tool."""
# A call that a person rejected, or never answered, shows no need.
_LET_THROUGH = ("done", "staged", "failed", "unknown", "undone")


@dataclass(frozen=True)
class Proposal:
    agent: str
    calls: dict[str, int]
    permissions: list[str]
    unused_permissions: list[str]
    unused_tools: list[str]
    """Those that the kept permissions would still give."""


def usage_by_policy(history: Iterable[tuple[Json, Deployment | None]]) -> dict[str, Usage]:
    found: defaultdict[str, defaultdict[str, Counter[str]]]
    found = defaultdict(lambda: defaultdict(Counter))
    for row, served in history:
        if served and any(step["outcome"] in _LET_THROUGH for step in row["steps"]):
            found[served.policy][row["agent"]][row["tool"]] += 1
    return dict(found)


def propose(policy: Policy, usage: Usage, permission_of: Mapping[str, str]) -> list[Proposal]:
    """`permission_of` has the tools that the policy builds without starting another server."""
    known = PERMISSION_OF | dict(permission_of)
    proposals = []
    for agent, settings in policy.agents.items():
        calls = usage.get(agent, Counter())
        held = {it for it in known.values() if it and policy.permits(agent, it)}
        kept = held & {known.get(tool) for tool in calls}
        of_others = [
            pattern
            for pattern in settings.permissions + settings.also
            if pattern.lstrip("!").startswith(UPSTREAM_PREFIX)
        ]
        if not of_others and policy.permits(agent, f"{UPSTREAM_PREFIX}*"):
            of_others = [f"{UPSTREAM_PREFIX}*"]
        # A record does not name a wrapped tool's permission, so these stay or go together.
        used_others = bool(calls.keys() - known.keys())
        proposals.append(
            Proposal(
                agent,
                dict(calls.most_common()),
                sorted(kept) + (of_others if used_others else []),
                sorted(held - kept) + ([] if used_others else of_others),
                [tool for tool, it in known.items() if it in kept and tool not in calls],
            )
        )
    return proposals


def as_toml(base: str, proposals: Iterable[Proposal]) -> str:
    """It extends the policy that was in use, so that none of its rules is lost."""
    document = tomlkit.document()
    document.add(
        tomlkit.comment("What the audit log shows to be in use. Read it before you use it.")
    )
    document["extends"] = base
    agents, rules = tomlkit.table(True), tomlkit.table(True)
    for it in proposals:
        used = ", ".join(f"{tool} ({count})" for tool, count in it.calls.items())
        table = tomlkit.table()
        table.add(tomlkit.comment(inert_line(f"Used: {used or 'nothing'}")))
        if it.unused_permissions:
            table.add(
                tomlkit.comment(inert_line(f"Never used: {', '.join(it.unused_permissions)}"))
            )
        table["permissions"] = it.permissions
        agents[it.agent] = table
        if it.unused_tools:
            tools = tomlkit.array().multiline(True)
            tools.extend(it.unused_tools)
            name = f"unused-by-{it.agent}"[:64]
            rules[name] = {"agents": [it.agent], "tools": tools, "verdict": "deny"}
    document["agents"] = agents
    if rules:
        document["rules"] = rules
    return tomlkit.dumps(document)
