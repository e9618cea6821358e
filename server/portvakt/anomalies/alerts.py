"""Findings, and the table that keeps them."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from portvakt import webhooks
from portvakt.inert import inert_line
from portvakt.store.database import Transaction
from portvakt_policies.vocabulary import Json

if TYPE_CHECKING:
    from portvakt_policies.sections.webhook import Webhook

KEEP_SECONDS = 90 * 86400
MAX_ALERTS = 10_000
"""Of each signal, so that a flood of one cannot push out the others."""
MAX_NAME = 160

_COLUMNS = ("id", "time", "call", "agent", "tool", "signal", "why", "evidence")


@dataclass(frozen=True, slots=True)
class Alert:
    signal: str
    why: str
    """A plain sentence. Never others' text."""
    evidence: Json = field(default_factory=dict)
    """Figures and code points. Never an argument's text, which could not be erased from here."""
    repeat: bool = False
    """It tightens this call, but has been reported already."""


def storable(name: str) -> str:
    """A name that a caller may have made up, short and plain enough for either database."""
    plain = inert_line(name[: MAX_NAME + 1])
    if len(plain) <= MAX_NAME:
        return plain
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{plain[: MAX_NAME - 17]}~{digest[:16]}"


def raise_alerts(
    tx: Transaction, webhook: "Webhook", call: str, agent: str, tool: str, alerts: Iterable[Alert]
) -> None:
    """Store those alerts that are not repeats, and queue each for the webhook."""
    for alert in alerts:
        if alert.repeat:
            continue
        alert_id = os.urandom(8).hex()
        row = (alert_id, tx.now, call, storable(agent), storable(tool), alert.signal, alert.why)
        tx.run(
            "INSERT INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, json.dumps(alert.evidence))
        )
        payload = dict(zip(_COLUMNS, (*row, alert.evidence), strict=True))
        del payload["time"]  # The envelope has it.
        webhooks.queue(tx, webhook, "alert.raised", payload)


def list_alerts(
    tx: Transaction,
    *,
    agent: str | None = None,
    tool: str | None = None,
    signal: str | None = None,
    call: str | None = None,
    since: float | None = None,
    limit: int | None = None,
) -> list[Json]:
    """The newest `limit` alerts that match, oldest first. `time` is in seconds since 1970."""
    names = {"agent": agent, "tool": tool, "signal": signal, "call": call}
    wanted = {column: storable(name) for column, name in names.items() if name is not None}
    rows = tx.rows(
        "SELECT id, raised, call, agent, tool, signal, why, evidence FROM alerts WHERE raised >= ?"
        + "".join(f" AND {column} = ?" for column in wanted)
        + " ORDER BY raised DESC, signal DESC, id LIMIT ?",
        (since or 0, *wanted.values(), min(limit or 2**31, 2**31)),
    )
    return [
        dict(zip(_COLUMNS, (*row, json.loads(evidence)), strict=True))
        for *row, evidence in reversed(rows)
    ]


def prune(tx: Transaction) -> None:
    """Drop old alerts and webhook events, and any past the caps."""
    tx.run("DELETE FROM alerts WHERE raised < ?", (tx.now - KEEP_SECONDS,))
    crowded = tx.rows("SELECT signal FROM alerts GROUP BY signal HAVING count(*) > ?", [MAX_ALERTS])
    for (signal,) in crowded:
        tx.run(
            "DELETE FROM alerts WHERE signal = ? AND id NOT IN "
            "(SELECT id FROM alerts WHERE signal = ? ORDER BY raised DESC LIMIT ?)",
            (signal, signal, MAX_ALERTS),
        )
    webhooks.prune(tx)
