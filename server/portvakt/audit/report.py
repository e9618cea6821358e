"""What an auditor asks about a period."""

from collections import Counter, defaultdict

from portvakt.audit import reading
from portvakt.audit.errors import VerificationError
from portvakt.audit.log import AuditLog
from portvakt.audit.verifying import Anchors, Progress, verify_log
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
    for rows in reading.pages(log.database, reading.Filter(since=since, until=until)):
        for row in rows:
            if row["event"] != "admin":
                user = "(erased)" if row.get("erased") else str(row["user"] or "")
                counts[user, row["agent"]][row["outcome"]] += 1
    return [
        {"user": user, "agent": agent, "calls": outcomes.total(), "outcomes": dict(outcomes)}
        for (user, agent), outcomes in sorted(counts.items())
    ]
