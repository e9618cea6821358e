"""Checks the names in a policy. A misspelt name in a rule would silently match nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from portvakt_policies.built_in import PERMISSION_OF
from portvakt_policies.errors import SetupError
from portvakt_policies.loading import LoadedPolicy, suggestion
from portvakt_policies.patterns import name_matches
from portvakt_policies.policy import Policy
from portvakt_policies.sections.rules import Rule, Selector

UPSTREAM_PREFIX = "upstream."
BUILT_IN_QUESTIONS = (
    *("delete", "grant", "deploy", "irreversible", "money", "tainted", "repeat", "anomaly"),
    *("runs-code", "no-snapshot", "unseen-overwrite", "new-email-address"),
    *("new-recipient", "new-host", "unvouched-link", "copied-text", "crosses-source"),
    *("attachment", "odd-arguments", "relative-path", "tool-asks"),
)
"""Those that a rule's `answers` can name."""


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


def check_mounted_names(loaded: LoadedPolicy, tools: Iterable[str]) -> None:
    """What can be told with no upstream started: a tool is known, or has an upstream's prefix."""
    policy = loaded.policy
    known = [*PERMISSION_OF, *tools, *(f"{name}__TOOL" for name in policy.upstreams)]
    faults = [
        loaded.fault((table, name, "tools"), problem)
        for table, name, selector in _selectors(policy)
        for pattern in selector.tools
        if "__" in pattern or not pattern.lstrip("!").startswith("*")
        for problem in _unmatched([re.sub("__.*", "__*", pattern)], known, "tool")
    ]
    if faults:
        raise SetupError("\n".join(faults))


def _selectors(policy: Policy) -> Iterator[tuple[str, str, Selector]]:
    tables: dict[str, Mapping[str, Selector]] = {"rules": policy.rules, "limits": policy.limits}
    for table, entries in tables.items():
        yield from ((table, name, it) for name, it in entries.items() if it.enabled)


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
    for problem in _swallowed_backslashes(policy.files.folders):
        yield ("files", "folders"), problem
    for name, rule in policy.rules.items():
        if rule.enabled:
            yield from ((("rules", name, key), why) for key, why in _misfits(rule, tools))
    for table, name, it in _selectors(policy):
        problems = {
            "agents": _unmatched(it.agents, policy.agents, "agent"),
            "permissions": _unmatched(it.permissions, permissions, "permission"),
            "tools": _unmatched(it.tools if complete else (), tools, "tool"),
            "arguments": _unknown_arguments(it, tools) if complete else (),
        }
        for key, found in problems.items():
            yield from (((table, name, key), problem) for problem in found)


def _misfits(rule: Rule, tools: Mapping[str, KnownTool]) -> Iterator[tuple[str, str]]:
    """Values that are well typed, and cannot mean what their author meant."""
    yield from (("paths", problem) for problem in _swallowed_backslashes(rule.paths))
    for host in rule.hosts:
        if "/" in host:
            yield "hosts", f'{host!r} is not a host. Write it like "example.com", with no path.'
    if rule.answers and rule.verdict != "allow":
        yield "answers", 'only a rule with verdict = "allow" answers questions. Remove one of them.'
    # Tools of the operator's own may raise questions under any name.
    if PERMISSION_OF.keys() >= {name for name, tool in tools.items() if tool.permission}:
        for name in rule.answers:
            if name not in BUILT_IN_QUESTIONS:
                advice = suggestion(name, BUILT_IN_QUESTIONS)
                yield "answers", f"{name!r} is no question that a rule can answer. {advice}"


def _swallowed_backslashes(paths: Iterable[str]) -> Iterator[str]:
    r"""In double quotes, "C:\temp\new" is valid TOML for a tab and a line break."""
    for path in paths:
        if any(character < " " for character in path):
            yield f"{path!r} holds a control character. Put Windows paths in single quotes."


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
