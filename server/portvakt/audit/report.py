"""What an auditor asks about a period."""

from collections import Counter, defaultdict

from portvakt.audit import reading
from portvakt.audit.errors import VerificationError
from portvakt.audit.inspection import verify_log
from portvakt.audit.log import AuditLog
from portvakt.audit.verifying import Anchors, Progress
from portvakt_policies.vocabulary import Json


def report(
    log: AuditLog, since: str, until: str, anchors: Anchors, progress: Progress | None = None
) -> Json:
    """The whole log is verified, whatever the period."""
    verdict: Json
    try:
        verified = verify_log(log, anchors, progress)
        verdict = {"verified": True, "records": verified.records, "recovered": verified.recovered}
    except VerificationError as error:
        verdict = {"verified": False, "problem": str(error)}
    sections: dict[str, list[Json]] = {
        name: [] for name in ("approvals", "grants", "policy_changes", "other_acts")
    }
    for act in log.database.read(lambda transaction: reading.acts(transaction, since, until)):
        sections[_section(act)].append({key: act[key] for key in act if act[key] not in (None, [])})
    return {**verdict, "from": since, "to": until, "calls": _calls(log, since, until), **sections}


def _section(act: Json) -> str:
    if act["event"] == "decision":
        return "approvals"
    topic = act["tool"].partition(".")[0]
    return {"grant": "grants", "policy": "policy_changes"}.get(topic, "other_acts")


def _calls(log: AuditLog, since: str, until: str) -> list[Json]:
    counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    tally = log.database.read(lambda transaction: reading.tally(transaction, since, until))
    for user, agent, outcome, number in tally:
        counts[str(user), str(agent)][str(outcome)] = number
    return [
        {"user": user, "agent": agent, "calls": outcomes.total(), "outcomes": dict(outcomes)}
        for (user, agent), outcomes in sorted(counts.items())
    ]
