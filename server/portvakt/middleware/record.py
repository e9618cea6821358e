"""What the log and the session keep of a call. It is committed before the reply leaves."""

import hashlib
import re
from asyncio import CancelledError
from functools import partial
from typing import Any

from pydantic_core import to_json

from portvakt.anomalies.alerts import raise_alerts
from portvakt.audit.record import Record
from portvakt.middleware.call import Call, Reply
from portvakt.middleware.tag import Tagged
from portvakt.sessions import freezes, memory, seen
from portvakt.sessions import session as sessions
from portvakt.store.database import Transaction
from portvakt_policies.gate import Reading
from portvakt_policies.vocabulary import Json, Trust

LARGE_ARGUMENT = 16_384
_BEGINNING = 1000
_SUMMARY = 200
_LARGEST_HINT = 100_000
_MAX_DEPTH = 34
_MAX_ITEMS = 1000
_ROOM, _COST_OF_ITEM = 2**21, 100
"""In characters. Masking is paid for on the event loop, and a body holds no more than this."""
_TOOL_NAME = re.compile(r"[A-Za-z0-9_/-]{1,64}")


def opening(call: Call) -> Json:
    """The body of a call's first record."""
    session, configuration = call.session, call.configuration
    values, given = call.values, call.request.arguments or {}
    if hasattr(call, "arguments"):
        values = {name: value for name, value in values.items() if name in given}
    body = {
        "session": session.id or None,
        "user": session.user,
        "customer": session.customer,
        "client": call.request.client[:200],
        "deployment": configuration.deployment.id,
        "policy": configuration.loaded.digest,
        "arguments": _loggable(values, call, "", 0, [_ROOM]),
        "reason": call.reason or _unchecked_reason(call),
    }
    if call.alerts:
        body["alerts"] = [{"signal": it.signal, "evidence": it.evidence} for it in call.alerts]
    return body


def _unchecked_reason(call: Call) -> str | None:
    reason = call.values.get("reason") if isinstance(call.values, dict) else None
    if not isinstance(reason, str) or hasattr(call, "arguments"):
        return None
    return call.configuration.masks.mask(reason[: 2 * LARGE_ARGUMENT])[:_BEGINNING]


def _loggable(value: Any, call: Call, name: str, depth: int, room: list[int]) -> Any:
    masks = call.configuration.masks
    if isinstance(value, str):
        room[0] -= min(len(value), LARGE_ARGUMENT)
        if room[0] < 0:
            return {"characters": len(value), "sha256": digest(value)}
        if len(value) <= LARGE_ARGUMENT:
            return masks.mask_value(name, value)
        # Masked well past the cut, so that no secret is cut in two and missed.
        beginning = masks.mask_value(name, value[:LARGE_ARGUMENT])[:_BEGINNING]
        return {
            "characters": len(value),
            "sha256": digest_once(call, value),
            "beginning": beginning,
        }
    if isinstance(value, int | float):
        return masks.mask_number(name, value)
    if not isinstance(value, dict | list):
        return value
    if depth > _MAX_DEPTH:
        return "(nested too deeply)"
    if len(value) > _MAX_ITEMS:
        first = [*(value.items() if isinstance(value, dict) else value)][:_MAX_ITEMS]
        kept = _loggable(type(value)(first), call, name, depth, room)
        return {"items": len(value), "sha256": digest(repr(value)), "beginning": kept}
    keys = [str(key)[:LARGE_ARGUMENT] for key in value] if isinstance(value, dict) else []
    room[0] -= _COST_OF_ITEM * len(value) + sum(map(len, keys))
    if room[0] < 0:
        return {"items": len(value), "sha256": digest(repr(value))}
    if isinstance(value, list):
        return [_loggable(item, call, name, depth + 1, room) for item in value]
    return {
        masks.mask(key): _loggable(it, call, key, depth + 1, room)
        for key, it in zip(keys, value.values(), strict=True)
    }


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def digest_once(call: Call, argument: str) -> str:
    for known, its_digest in call.digests:
        if known is argument:
            return its_digest
    call.digests += ((argument, digest(argument)),)
    return call.digests[-1][1]


def closing(tagged: Tagged) -> Json:
    """The part of a body that tells what the agent got."""
    reply, plain = tagged.reply, tagged.plain
    whole = hashlib.sha256(reply.text.encode(errors="surrogatepass"))
    if reply.data is not None or reply.blocks:
        whole.update(to_json([reply.blocks, reply.data]))
    summary = (plain or reply.text)[:_SUMMARY]
    body: Json = {"result": {"digest": whole.hexdigest(), "summary": summary}}
    if reply.trust is not Trust.OWN:
        body["source"] = tagged.source
    if tagged.findings:
        body["findings"] = tagged.findings
    return body


def take_in(
    transaction: Transaction, call: Call, tagged: Tagged, hints: list[Reading] | None = None
) -> Json:
    """Let the session know what it has read. Returns the trust, for the record.

    A reading on which no decision can rest goes to `hints` instead, if that is given.
    """
    reply, result, session = tagged.reply, tagged.result, call.session.id
    for part in result.seen:
        seen.note(transaction, session, part)
    bound = call.plan.facts.bound if hasattr(call, "plan") else ()
    if reply.trust is Trust.OWN:
        if bound:
            reading = Reading(call.id, tagged.source, Trust.OWN, "", bound=bound)
            memory.remember(transaction, session, reading, keep_text=False)
        return {"trust": "own"}
    source, authors = tagged.source, result.authors
    if result.origins and (origin := memory.stained(transaction, result.origins)):
        reply.trust, authors = Trust.OPEN, ()
        source = f"{source}, which holds text from {origin}"[:300]
    if reply.trust is Trust.OPEN or reply.suspicious:
        sessions.taint(transaction, session, source if reply.trust is Trust.OPEN else "")
    reading = Reading(call.id, source, reply.trust, tagged.plain, authors, reply.suspicious, bound)
    if hints is not None and _is_only_a_hint(call, tagged, reading):
        hints[:] = [reading]
    else:
        memory.remember(transaction, session, reading, keep_text=call.access.sends_text)
    return {"trust": str(reply.trust)}


def _is_only_a_hint(call: Call, tagged: Tagged, reading: Reading) -> bool:
    """Clean text, read at a desk by an agent that cannot send text. It only informs approvers."""
    decides = call.access.sends_text or reading.authors or reading.bound or reading.suspicious
    erasable = call.session.customer or tagged.result.customers
    is_small = len(reading.text) < _LARGEST_HINT
    return is_small and call.session.kind == "local" and not (decides or erasable)


def report_alerts(transaction: Transaction, call: Call) -> None:
    policy, agent = call.configuration.policy, call.session.agent
    raise_alerts(transaction, policy.webhook, call.id, agent, _tool_name(call), call.alerts)
    for alert in call.alerts:
        if alert.signal in policy.anomalies.freeze_on and not alert.repeat:
            freezes.freeze(transaction, agent, by="anomaly", why=alert.why)


async def record(call: Call, reply: Reply, more: Json, tagged: Tagged | None = None) -> Reply:
    """Commit the only record of a call that made no action."""
    body = opening(call) | more
    customers: tuple[str, ...] = ()
    if tagged is not None:
        body |= closing(tagged)
        customers = tagged.result.customers
    else:
        body["result"] = {"digest": digest(reply.text), "summary": reply.text[:_SUMMARY]}
    if (name := _tool_name(call)) != call.request.tool:
        requested = call.configuration.masks.mask(call.request.tool[:LARGE_ARGUMENT])
        body["requested_tool"] = requested[:_BEGINNING]
    entry = Record(
        call.id, "call", call.session.agent, name, call.rule, reply.outcome, body, customers
    )

    hints: list[Reading] = []

    def keep(transaction: Transaction) -> None:
        if tagged is not None:
            body.update(take_in(transaction, call, tagged, hints))
        transaction.records.append(entry)
        if call.alerts:
            report_alerts(transaction, call)

    try:
        await call.ledger.commit(keep)
    except CancelledError:
        call.recorded = True  # The commit goes on without us.
        raise
    for hint in hints:
        remember = partial(memory.remember, session=call.session.id, reading=hint, keep_text=False)
        call.ledger.defer(remember)
    return reply


def _tool_name(call: Call) -> str:
    """A record's tool can never be erased, so a model may not put free text there."""
    name = call.request.tool
    if hasattr(call, "tool"):
        return name
    return (
        name if _TOOL_NAME.fullmatch(name) and call.configuration.masks.mask(name) == name else ""
    )
