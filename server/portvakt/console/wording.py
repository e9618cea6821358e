"""Stored values in plain words. Everything here returns text, which the templates escape."""

import json
from datetime import UTC, datetime

from markupsafe import Markup

from portvakt.inert import inert
from portvakt_policies.built_in import PERMISSION_OF
from portvakt_policies.vocabulary import Json

# Outcome: (label, tone).
OUTCOMES = {
    "done": ("Done", "good"),
    "pending": ("Held", "wait"),
    "staged": ("Waiting to run", "wait"),
    "running": ("Running", "wait"),
    "denied": ("Refused", "bad"),
    "invalid": ("Invalid", "plain"),
    "failed": ("Failed", "bad"),
    "unknown": ("Outcome unknown", "bad"),
    "lapsed": ("Lapsed", "plain"),
    "cancelled": ("Cancelled", "plain"),
    "undone": ("Undone", "plain"),
}
_STATES = OUTCOMES | {"held": OUTCOMES["pending"], "rejected": ("Rejected", "bad")}
NOTICES = {
    "approved": "Approved.",
    "granted": "Approved, and calls like it will not ask. You can revoke that under Overview.",
    "rejected": "Rejected. It will not run.",
    "cancelled": "Cancelled. It will not run.",
    "accepted": "Accepted. Agents can use it now.",
    "settled": "Your finding is on record.",
    "session revoked": "The session is revoked, and what it had waiting is cancelled.",
    "grant revoked": "The grant is revoked. Such calls will ask again.",
    "frozen": "Frozen.",
    "unfrozen": "Unfrozen.",
}
_TOOLS = {
    "read_text_file": "Read",
    "read_media_file": "Read",
    "list_directory": "List",
    "search_text": "Search in",
    "search_files": "Look for files in",
    "fetch_url": "Fetch",
    "get_weather": "Get the weather for",
    "check_approval": "Ask about an earlier call",
}
_ACTS = {
    "policy.load": "A policy was loaded",
    "grant.add": "A grant was given",
    "grant.revoke": "A grant was revoked",
    "token.issue": "A session was issued",
    "token.revoke": "A session was revoked",
    "token.close": "A session ended",
    "console.sign_in": "Someone signed in to the console",
    "approver.add": "A personal link was given",
    "approver.remove": "A person was removed from the console",
    "freeze": "Agents were frozen",
    "unfreeze": "A freeze was lifted",
}
_STEPS = {"call": "Asked for", "intent": "Started", "outcome": "Result", "admin": "Recorded"}
_DIFF_MARKS = {"+": "added", "-": "removed", "@": "place"}


def shown(value: object) -> object:
    """Applied to all that a template prints, so that no text can hide or reorder another."""
    if value is None:
        return ""
    return value if isinstance(value, Markup) else inert(str(value))


def outcome(name: str) -> tuple[str, str]:
    return _STATES.get(name, (name, "plain"))


def sentence(call: Json) -> str:
    if call.get("summary"):
        return str(call["summary"])
    tool = call["tool"]
    if call["event"] == "admin":
        return _ACTS.get(tool, str(tool))
    # An agent can make up a tool's name, which must not read as our own account of events.
    plain = tool.replace("_", " ").capitalize() if tool in PERMISSION_OF else f"Use the tool {tool}"
    verb = _TOOLS.get(tool, plain)
    given = call["arguments"] if isinstance(call["arguments"], dict) else {}
    subject = next((given[it] for it in ("path", "url", "place", "expression") if it in given), "")
    return f"{verb} {str(subject)[:200]}".strip()


def step(record: Json) -> str:
    if decision := record.get("decision"):
        return f"{str(decision).capitalize()} by {record.get('approver')}"
    return _STEPS.get(record["event"], str(record["event"]))


def preview_lines(preview: str) -> list[tuple[str, str]]:
    """Each line with its kind. Only a diff has kinds, so a list in a mail is not coloured."""
    lines, in_diff = [], False
    for line in preview.replace("\r\n", "\n").rstrip("\n").split("\n"):
        in_diff = in_diff or line.startswith("@@ -")
        heading = "place" if line.startswith(("--- ", "+++ ")) else ""
        lines.append((_DIFF_MARKS.get(line[:1], "") if in_diff else heading, line))
    return lines


def value(given: object) -> str:
    return given if isinstance(given, str) else json.dumps(given, indent=2, ensure_ascii=False)


def moment(when: float | str) -> str:
    """In ISO form, which the page's script turns into the reader's own time."""
    if isinstance(when, str):
        return when
    return datetime.fromtimestamp(min(when, 2**37), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
