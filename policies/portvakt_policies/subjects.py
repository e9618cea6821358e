"""What a grant is about, and what it covers."""

import json
import os
from collections.abc import Sequence
from pathlib import PurePath

from portvakt_policies.vocabulary import Facts


def subjects_of(facts: Facts, bound: Sequence[tuple[str, object]] = ()) -> tuple[str, ...]:
    """The narrowest description of a call that other calls can share."""
    from portvakt_policies.gate.addresses import parse_url, party  # Listing approvals needs none.

    subjects = [f"folder:{os.path.dirname(path)}" for path in facts.paths]
    subjects += [f"host:{it.host if (it := parse_url(url)) else url}" for url in facts.urls]
    subjects += [f"recipient:{party(name) or name}" for name in facts.recipients]
    if named := dict([*facts.bound, *bound]):
        subjects.append(f"arguments:{json.dumps(named, sort_keys=True, ensure_ascii=False)}")
    return tuple(dict.fromkeys(subjects)) or ("tool:",)


def covers(granted: str, subject: str) -> bool:
    if granted.startswith("folder:") and subject.startswith("folder:"):
        folder = PurePath(subject.removeprefix("folder:"))
        return folder.is_relative_to(granted.removeprefix("folder:"))
    return granted == subject


def describe(subject: str) -> str:
    kind, _, value = subject.partition(":")
    wording = {"folder": "in", "host": "on", "recipient": "to", "arguments": "with"}
    return f"{wording[kind]} {value}" if kind in wording else "with any arguments"
