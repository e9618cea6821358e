"""Wrapped tools' definitions, pinned on first use. A change waits for a person."""

import difflib
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from portvakt.acts import record_act
from portvakt.store.database import Transaction
from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Json

MAX_DEFINITION_CHARACTERS = 200_000
INSTRUCTIONS = "(instructions)"
"""The name under which a server's own instructions are pinned."""


class Offer(NamedTuple):
    definition: str
    """As `canonical` writes it."""
    findings: Sequence[str]
    """The scanner's rules that it trips."""


@dataclass(frozen=True, slots=True)
class Change:
    """`server`, `name` and `diff` are others' text."""

    id: str
    """Names this exact definition, so that a later one cannot be accepted unseen."""
    server: str
    name: str
    kind: Literal["new", "changed", "suspicious"]
    diff: str
    findings: tuple[str, ...]
    noticed: float


def canonical(definition: Json) -> str:
    return json.dumps(definition, sort_keys=True, separators=(",", ":"))


def review(
    transaction: Transaction, server: str, capabilities: str, offers: Mapping[str, Offer]
) -> dict[str, str]:
    """Compare what a server offers with its pins. Returns the change id of each withheld name.

    Servers offer more tools to hosts that can do more, so each set of `capabilities` has a first
    use of its own. That can add tools, but neither changes one nor lets a withheld one through.
    """
    first_use = transaction.run(
        "INSERT INTO pinned_servers VALUES (?, ?) ON CONFLICT (server, capabilities) DO NOTHING",
        (server, capabilities),
    )
    rows = transaction.rows("SELECT name, accepted, proposed FROM pins WHERE server = ?", (server,))
    stored = {name: (accepted, proposed) for name, accepted, proposed in rows}
    withheld = {}
    for name, (definition, findings) in offers.items():
        accepted, proposed = stored.get(name, ("", ""))
        if first_use and name not in stored and not findings:
            accepted = definition
        waiting = "" if definition == accepted else definition
        if waiting:
            withheld[name] = _change_id(server, name, waiting)
        if stored.get(name) != (accepted, waiting):
            transaction.run("DELETE FROM pins WHERE server = ? AND name = ?", (server, name))
            transaction.run(
                "INSERT INTO pins VALUES (?, ?, ?, ?, ?, ?)",
                (server, name, accepted, waiting, " ".join(findings), transaction.now),
            )
        if waiting and waiting != proposed:
            body = {"server": server, "name": name, "change": withheld[name]}
            record_act(transaction, "pin.withhold", "", body | {"scanner": list(findings)})
    # So that a server cannot fill the store with names that it no longer offers.
    transaction.run_many(
        "DELETE FROM pins WHERE server = ? AND name = ? AND accepted = ''",
        [(server, name) for name in stored.keys() - offers.keys()],
    )
    return withheld


def waiting_ids(transaction: Transaction, server: str) -> set[str]:
    sql = "SELECT name, proposed FROM pins WHERE server = ? AND proposed != ''"
    return {_change_id(server, *row) for row in transaction.rows(sql, (server,))}


def pending(transaction: Transaction) -> list[Change]:
    rows = transaction.rows(
        "SELECT server, name, accepted, proposed, findings, noticed FROM pins"
        " WHERE proposed != '' ORDER BY noticed, server, name"
    )
    return [
        Change(
            _change_id(server, name, proposed),
            server,
            name,
            "suspicious" if findings else "changed" if accepted else "new",
            _diff(accepted, proposed),
            tuple(findings.split()),
            noticed,
        )
        for server, name, accepted, proposed, findings, noticed in rows
    ]


def find(transaction: Transaction, change_id: str) -> Change:
    for change in pending(transaction):
        if change.id == change_id.strip():
            return change
    raise InvalidError(
        f"No definition {change_id[:40]!r} is waiting. It was accepted, or has changed again: "
        "see `portvakt pins list`."
    )


def accept(transaction: Transaction, change_id: str, *, by: str) -> Change:
    change = find(transaction, change_id)
    transaction.run(
        "UPDATE pins SET accepted = proposed, proposed = '' WHERE server = ? AND name = ?",
        (change.server, change.name),
    )
    body = {"by": by, "server": change.server, "name": change.name, "change": change.id}
    record_act(transaction, "pin.accept", "", body | {"diff": change.diff})
    return change


def _change_id(server: str, name: str, definition: str) -> str:
    return hashlib.sha256(json.dumps([server, name, definition]).encode()).hexdigest()[:24]


def _diff(accepted: str, proposed: str) -> str:
    old, new = (
        json.dumps(json.loads(text), indent=2, ensure_ascii=False).split("\n") if text else []
        for text in (accepted, proposed)
    )
    return "\n".join(difflib.unified_diff(old, new, "accepted", "offered", lineterm=""))
