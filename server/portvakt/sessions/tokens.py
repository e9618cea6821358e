"""Issuing and ending tokens. Only a token's hash is stored."""

import json
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from portvakt.actions.decisions import cancel_session
from portvakt.acts import record_act
from portvakt.sessions import session as sessions
from portvakt.sessions.session import Caller
from portvakt.store.database import Transaction
from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Json

DEFAULT_TTL = 30 * 60
TOKEN_PREFIX = "pvk_"


class Issued(NamedTuple):
    token: str
    session: str
    expires: float


def issue(
    transaction: Transaction,
    *,
    by: str,
    agent: str,
    ttl: float,
    user: str | None = None,
    customer: str | None = None,
    permissions: Sequence[str] | None = None,
    destinations: Sequence[str] = (),
) -> Issued:
    """The caller has checked the request against the policy, with `check_token_request`."""
    user, customer = ((name or "").strip() or None for name in (user, customer))
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    key = Caller.with_token(token).key
    session = sessions.begin(transaction, Caller(key, "token", agent, user, customer))
    expires = transaction.now + ttl
    narrowed = None if permissions is None else json.dumps(list(permissions))
    transaction.run(
        "UPDATE sessions SET expires = ?, permissions = ?, destinations = ? WHERE id = ?",
        (expires, narrowed, json.dumps(list(destinations)), session.id),
    )
    body = {"session": session.id, "user": user, "customer": customer, "by": by, "ttl": ttl}
    scope = {"permissions": permissions, "destinations": destinations}
    record_act(transaction, "token.issue", agent, body | scope)
    return Issued(token, session.id, expires)


def revoke(transaction: Transaction, token_or_id: str, *, by: str) -> int:
    """End a session and cancel what it has waiting. Returns how many calls were cancelled."""
    session = sessions.get(transaction, token_or_id.strip().lower()) or sessions.find(
        transaction, Caller.with_token(token_or_id)
    )
    if session is None:
        raise InvalidError("There is no such token or session. `portvakt token list` shows them.")
    if session.kind == "local":
        raise InvalidError(
            "That session is an OS user's and has no token. "
            f"`portvakt freeze {session.agent}` stops it."
        )
    _end(transaction, session, "revoked", by)
    return cancel_session(transaction, session.id, by)


def close(transaction: Transaction, caller: Caller) -> None:
    """End a token whose server is exiting. What it has waiting stays."""
    session = sessions.find(transaction, caller)
    if session is not None and session.ending is None:
        _end(transaction, session, "closed", "server")


def end_expired(transaction: Transaction) -> None:
    """Make expiry final, so that setting the clock back revives no token."""
    transaction.run(
        "UPDATE sessions SET ended = expires, ending = 'expired'"
        " WHERE ending IS NULL AND expires <= ?",
        (transaction.now,),
    )


def _end(transaction: Transaction, session: sessions.Session, ending: str, by: str) -> None:
    transaction.run(
        "UPDATE sessions SET ended = ?, ending = ? WHERE id = ?",
        (transaction.now, ending, session.id),
    )
    body = {"session": session.id, "user": session.user, "customer": session.customer, "by": by}
    act = "token.revoke" if ending == "revoked" else "token.close"
    record_act(transaction, act, session.agent, body)


def list_sessions(transaction: Transaction, *, ended: bool = False, limit: int = -1) -> list[Json]:
    names = ("id", "kind", "agent", "user", "customer", "created", "expires", "state", "tainted")
    only = "" if ended else "WHERE state = 'active'"
    rows = transaction.rows(
        "SELECT * FROM (SELECT id, kind, agent, user_name, customer, created, expires,"
        " coalesce(ending, CASE WHEN expires <= ? THEN 'expired' ELSE 'active' END) AS state,"
        " tainted_until > ? FROM sessions) AS listed"
        f" {only} ORDER BY created DESC LIMIT ?",
        (transaction.now, transaction.now, limit if limit >= 0 else 2**62),
    )
    return [dict(zip(names, (*row[:-1], bool(row[-1])), strict=True)) for row in rows]
