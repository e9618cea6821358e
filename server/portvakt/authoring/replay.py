"""What a policy would have decided on the recorded calls.

A record does not hold the files, balances or readings of its day. So a difference counts as a
change only if the policy explains it, and is otherwise reported as unsure, with the reason.
"""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from portvakt.authoring.rehearsal import Outcome, Rehearsal, Trial, Verdict, rehearsing
from portvakt.configuration import Options
from portvakt.deployment import Deployment
from portvakt.scanning.masks import has_placeholder
from portvakt.sessions.session import TAINT_SECONDS
from portvakt_policies.loading import LoadedPolicy
from portvakt_policies.policy import Policy
from portvakt_policies.vocabulary import Json

Finding = Literal["same", "changed", "unsure"]
_OPENED_AS: dict[str, Outcome] = {"pending": "ask", "denied": "deny", "invalid": "invalid"}
_STRICTNESS = {"allow": 0, "ask": 1, "invalid": 2, "failed": 2, "deny": 2}
# Refusals that come before any policy is asked.
_BEFORE_THE_POLICY = ("session", "freeze", "frame", "cancelled", "unknown-tool", "placeholder")
# Rules whose answer depends on what the session had read or done.
_CIRCUMSTANTIAL = (
    *("unseen-overwrite", "repeat", "anomaly", "too-many-held", "more-than-paid", "no-snapshot"),
    *("copied-text", "crosses-source"),
)
# A link in the session's readings, or an earlier approval, may have answered these.
_VOUCHABLE = ("new-host", "new-recipient", "unvouched-link")


@dataclass(frozen=True)
class Replayed:
    call: str
    time: str
    agent: str
    tool: str
    arguments: Any
    was: Outcome
    was_rule: str
    now: str
    rule: str
    finding: Finding
    why: str


async def replay(
    loaded: LoadedPolicy,
    history: Iterable[tuple[Json, Deployment | None]],
    folders: Sequence[str],
    environment: Mapping[str, str],
) -> AsyncIterator[Replayed]:
    """Without `folders`, each call gets those that its server was started with."""
    rehearsals: dict[tuple[str, ...], Rehearsal] = {}
    tainted_until: dict[str, float] = {}
    async with AsyncExitStack() as stack:
        for row, served in history:
            named = tuple(folders or (served.folders if served else ()))
            if named not in rehearsals:
                opening = rehearsing(Options(loaded.name, named), environment)
                rehearsals[named] = await stack.enter_async_context(opening)
            at = datetime.fromisoformat(row["time"]).timestamp()
            tainted = tainted_until.get(row["session"], 0) > at
            if row.get("trust") == "open" or row.get("findings"):
                tainted_until[row["session"]] = at + TAINT_SECONDS
            trial = Trial(row["tool"], _arguments(row), row["agent"], row["customer"], tainted, at)
            was = _recorded(row)
            finding, now = await _compare(rehearsals[named], trial, was, row, served)
            yield Replayed(
                call=row["call"],
                time=row["time"],
                agent=row["agent"],
                tool=row["tool"],
                arguments=row["arguments"],
                was=was.decision,
                was_rule=was.rule,
                now="unknown" if now.decision == "failed" else now.decision,
                rule=now.rule,
                finding=finding,
                why=now.why,
            )


def _recorded(row: Json) -> Verdict:
    first = row["steps"][0]
    if first["rule"].startswith("grant:"):
        return Verdict("ask", first["rule"])
    return Verdict(_OPENED_AS.get(first["outcome"], "allow"), first["rule"])


def _arguments(row: Json) -> Json | None:
    given = row["arguments"]
    if not isinstance(given, dict) or not _is_whole(given):
        return None
    return given | ({"reason": row["reason"]} if row["reason"] else {})


def _is_whole(value: Any) -> bool:
    """False if the log holds a digest or a placeholder in the place of some part."""
    if isinstance(value, dict):
        return not {"sha256", "beginning"} <= value.keys() and all(map(_is_whole, value.values()))
    if isinstance(value, list):
        return all(map(_is_whole, value))
    return not (isinstance(value, str) and has_placeholder(value))


async def _compare(
    rehearsal: Rehearsal, trial: Trial, was: Verdict, row: Json, served: Deployment | None
) -> tuple[Finding, Verdict]:
    configuration = rehearsal.configuration
    same_folders = served is not None and served.folders == configuration.deployment.folders
    same_policy = row.get("policy") == configuration.loaded.digest
    if was.rule in _BEFORE_THE_POLICY or (same_policy and same_folders):
        return "same", was
    if served is None:
        return "unsure", _doubt("Its record has been erased.")
    if trial.agent not in configuration.policy.agents:
        now = Verdict("deny", "agents", f"The policy has no agent {trial.agent!r}.")
    elif served.wrapped or not await rehearsal.knows(trial.tool):
        return "unsure", _doubt("Its tool came from a server or program that is not here now.")
    else:
        now = await rehearsal.judge(trial, without_a_plan=True)
    # The rehearsal's session has read nothing, so it asks what the real one did not have to.
    real = [it for it in now.questions if it.rule not in _CIRCUMSTANTIAL or it.rule == was.rule]
    if real:
        now = replace(now, rule=real[0].rule, why=" ".join(it.why for it in real))
    elif now.questions:
        now = replace(now, decision="allow", rule="", why="")
    if now.unplanned and was.decision == "invalid":
        return "same", was
    if doubt := _reason_to_doubt(configuration.policy, trial, was, now):
        return "unsure", replace(now, why=doubt)
    return ("same" if _STRICTNESS[was.decision] == _STRICTNESS[now.decision] else "changed"), now


def _doubt(why: str) -> Verdict:
    return Verdict("failed", "", why)


def _reason_to_doubt(policy: Policy, trial: Trial, was: Verdict, now: Verdict) -> str:
    step = _STRICTNESS[now.decision] - _STRICTNESS[was.decision]
    if now.unplanned:
        rule = policy.rules.get(now.rule)
        if step > 0 and rule is not None and not rule.has_conditions:
            return ""
        # An edit is judged by its path, which is all that a rule can see of it but its arguments.
        by_path = trial.arguments is not None and trial.tool in ("edit_file", "delete_file")
        conditional = any(it.enabled and it.has_conditions for it in policy.rules.values())
        if (step >= 0 and by_path) or (step == 0 and not conditional):
            return ""
        return f"Only part of it can be judged, since {now.unplanned}."
    if step == 0:
        return ""
    limit = policy.limits.get(now.rule if step > 0 else was.rule)
    if limit and (limit.budget is not None or (step < 0 and limit.calls_per_minute)):
        return "It depends on what had been spent or called by then."
    if step > 0 and now.rule in _VOUCHABLE:
        return "What the session had read, or an earlier approval, may have vouched for it."
    if step < 0 and (was.rule in _CIRCUMSTANTIAL or was.rule.startswith("grant:")):
        return "It depended on what the session had read or done."
    if now.rule == "not-set-up":
        return "Its back end is not set up in this environment."
    return ""
