"""A session is a stored row, never a connection: MCP has no conversation id."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from typing import Literal

from portvakt.store.database import Row, Transaction

TAINT_SECONDS = 8 * 3600
_COLUMNS = """id, kind, agent, user_name, customer, permissions, destinations, created, expires,
    ending, ended, tainted_until, open_source,
    (SELECT min(why) FROM freezes WHERE freezes.agent IN ('*', sessions.agent))"""
_BY_KEY = f"SELECT {_COLUMNS} FROM sessions WHERE key = ?"
_BY_ID = f"SELECT {_COLUMNS} FROM sessions WHERE id = ?"


def key_of(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Caller:
    """What a transport knows about who is calling. A token's session must already exist."""

    key: str
    kind: Literal["local", "token", "jwt"]
    agent: str = ""
    user: str | None = None
    customer: str | None = None
    seen: "tuple[Session, float] | None" = field(default=None, compare=False)
    """Its session as the transport read it, and when, by the monotonic clock."""

    @classmethod
    def with_token(cls, token: str) -> "Caller":
        return cls(key_of("token", token.strip()), "token")


@dataclass(slots=True)
class Session:
    id: str
    kind: str
    agent: str
    user: str | None = None
    customer: str | None = None
    permissions: tuple[str, ...] | None = None
    """Narrows the agent's, if set."""
    destinations: tuple[str, ...] = ()
    """Named by the application that issued the token."""
    age: float = 0
    ending: str | None = None
    """Why it is over: expired, revoked or closed."""
    tainted: bool = False
    open_source: str = ""
    """The latest open content that it read, while it is tainted."""
    frozen: str | None = None
    ended: float | None = None
    """When it was last ended. A JWT's session goes on, but only with a JWT issued after this."""


def find(transaction: Transaction, caller: Caller) -> Session | None:
    row = transaction.row(_BY_KEY, (caller.key,))
    return None if row is None else _session(row, transaction.now)


def get(transaction: Transaction, session_id: str) -> Session | None:
    row = transaction.row(_BY_ID, (session_id,))
    return None if row is None else _session(row, transaction.now)


def begin(transaction: Transaction, caller: Caller) -> Session:
    transaction.run(
        "INSERT INTO sessions (id, key, kind, agent, user_name, customer, created)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO NOTHING",
        (
            os.urandom(8).hex(),
            caller.key,
            caller.kind,
            caller.agent,
            caller.user,
            caller.customer,
            transaction.now,
        ),
    )
    return _session(transaction.rows(_BY_KEY, (caller.key,))[0], transaction.now)


def sign_in(transaction: Transaction, caller: Caller, issued: float) -> Session:
    """Begin or take up a JWT's session. Its taint stays, whatever has been revoked."""
    begin(transaction, caller)
    transaction.run(
        "UPDATE sessions SET ending = NULL, user_name = ?"
        " WHERE key = ? AND (ended IS NULL OR ended < ?)",
        (caller.user, caller.key, issued),
    )
    return begin(transaction, caller)


def taint(transaction: Transaction, session_id: str, open_source: str) -> None:
    """Note that the session has read open content, or, with no source, a suspect text."""
    transaction.run_many(
        "UPDATE sessions SET open_source = CASE WHEN ? = '' AND tainted_until > ?"
        " THEN open_source ELSE ? END, tainted_until = coalesce(expires + 1, ?) WHERE id = ?",
        [(open_source, transaction.now, open_source, transaction.now + TAINT_SECONDS, session_id)],
    )


def _session(row: Row, now: float) -> Session:
    permissions, destinations, created, expires, ending, ended, until, source, frozen = row[5:]
    session = Session(*row[:5])
    if permissions is not None:
        session.permissions = tuple(json.loads(permissions))
    if destinations is not None:
        session.destinations = tuple(json.loads(destinations))
    session.age = now - created
    session.ending = ending or ("expired" if expires is not None and now >= expires else None)
    if until > now:
        session.tainted, session.open_source = True, source
    session.frozen, session.ended = frozen, ended
    return session
