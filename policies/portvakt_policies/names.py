"""Checks the names in a policy. A misspelt name in a rule would silently match nothing."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from portvakt_policies.built_in import PERMISSION_OF
from portvakt_policies.errors import SetupError
from portvakt_policies.loading import LoadedPolicy, suggestion
from portvakt_policies.patterns import name_matches
from portvakt_policies.sections.rules import Rule, Selector

UPSTREAM_PREFIX = "upstream."


class KnownTool(NamedTuple):
    permission: str
    arguments: Iterable[str] | None
    """None if only the running tool knows."""


def check_names(loaded: LoadedPolicy, tools: Mapping[str, KnownTool], *, complete: bool) -> None:
    """`complete` is false while other servers may still bring tools."""
    known = {name: KnownTool(it, None) for name, it in PERMISSION_OF.items()} | dict(tools)
    faults = [loaded.fault(key, problem) for key, problem in _faults(loaded, known, complete)]
    if faults:
        raise SetupError("\n".join(faults))


def _faults(
    loaded: LoadedPolicy, tools: Mapping[str, KnownTool], complete: bool
) -> Iterator[tuple[tuple[str, ...], str]]:
    policy = loaded.policy
    permissions = {tool.permission for tool in tools.values()} - {""}
    if not policy.agents:
        yield ("agents",), 'there is no agent. Add one, or begin the file with extends = "desktop".'
    elif policy.default_agent is not None and policy.default_agent not in policy.agents:
        yield (
            ("default_agent",),
            f"no such agent. {suggestion(policy.default_agent, policy.agents)}",
        )
    for name, agent in policy.agents.items():
        for key, patterns in (("permissions", agent.permissions), ("also", agent.also)):
            for problem in _unmatched(patterns, permissions, "permission"):
                yield ("agents", name, key), problem
    entries: list[tuple[str, Mapping[str, Selector]]] = [
        ("rules", policy.rules),
        ("limits", policy.limits),
    ]
    for table, selectors in entries:
        for name, it in selectors.items():
            problems = {
                "agents": _unmatched(it.agents, policy.agents, "agent"),
                "permissions": _unmatched(it.permissions, permissions, "permission"),
                "tools": _unmatched(it.tools if complete else (), tools, "tool"),
                "arguments": _unknown_arguments(it, tools) if complete else (),
            }
            for key, found in problems.items():
                yield from (((table, name, key), problem) for problem in found if it.enabled)


def _unmatched(patterns: Iterable[str], known: Iterable[str], kind: str) -> Iterator[str]:
    for pattern in (pattern.removeprefix("!") for pattern in patterns):
        if not pattern.startswith(UPSTREAM_PREFIX) and not any(
            name_matches(name, [pattern]) for name in known
        ):
            yield f"{pattern!r} matches no {kind}. {suggestion(pattern, known)}"


def _unknown_arguments(rule: Selector, tools: Mapping[str, KnownTool]) -> Iterator[str]:
    if not isinstance(rule, Rule) or not (rule.arguments or rule.bind):
        return
    chosen = [tool for name, tool in tools.items() if name_matches(name, rule.tools or ["*"])]
    if not rule.tools or (chosen and all(tool.arguments is not None for tool in chosen)):
        known = {argument for tool in chosen for argument in tool.arguments or ()}
        for argument in {*rule.arguments, *rule.bind} - known:
            yield f"the rule's tools take no {argument!r}. {suggestion(argument, known)}"
