"""Credentials for the admin API. They share no table with agents' tokens."""

import re
import secrets
from collections.abc import Collection
from typing import NamedTuple

from portvakt.acts import record_act
from portvakt.sessions.session import key_of
from portvakt.store.database import Row, Transaction
from portvakt_policies.errors import InvalidError

SCOPES = ("sessions", "approvals", "metrics")
_PREFIX = "pva_"
_SELECT = "SELECT name, scopes, created FROM api_credentials"


class Credential(NamedTuple):
    name: str
    scopes: list[str]
    created: float


def add(transaction: Transaction, name: str, scopes: Collection[str], *, by: str) -> str:
    """Returns the secret, of which only a hash is kept."""
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise InvalidError("A name is 1 to 64 letters, digits, dots, dashes or underscores.")
    secret = _PREFIX + secrets.token_urlsafe(32)
    granted = [scope for scope in SCOPES if scope in scopes]
    if not transaction.run(
        "INSERT INTO api_credentials VALUES (?, ?, ?, ?) ON CONFLICT (name) DO NOTHING",
        (name, key_of("api", secret), " ".join(granted), transaction.now),
    ):
        raise InvalidError(f"There is a credential named {name}. Revoke it, or use another name.")
    record_act(transaction, "admin.add", "", {"name": name, "scopes": granted, "by": by})
    return secret


def revoke(transaction: Transaction, name: str, *, by: str) -> None:
    if not transaction.run("DELETE FROM api_credentials WHERE name = ?", (name,)):
        raise InvalidError("No credential has that name. `portvakt admin list` shows them.")
    record_act(transaction, "admin.revoke", "", {"name": name, "by": by})


def find(transaction: Transaction, secret: str) -> Credential | None:
    row = transaction.row(f"{_SELECT} WHERE key = ?", (key_of("api", secret),))
    return None if row is None else _credential(row)


def every(transaction: Transaction) -> list[Credential]:
    return [_credential(row) for row in transaction.rows(f"{_SELECT} ORDER BY name")]


def _credential(row: Row) -> Credential:
    return Credential(row[0], row[1].split(), row[2])
