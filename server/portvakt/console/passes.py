"""Who may enter: one-time links, personal links and sign-ins. Only their hashes are stored."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from enum import StrEnum

from portvakt.actions.decisions import Approver
from portvakt.acts import record_act
from portvakt.inert import inert_line
from portvakt.store.database import Row, Transaction
from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Json

MAX_NAME = 200
MAX_SIGN_INS = 50
"""Of one person. The oldest make way."""
_ANY_ADDRESS = ""
_COLUMNS = "kind, name, role, memberships, expires"


class Role(StrEnum):
    VIEWER = "viewer"
    APPROVER = "approver"


class Kind(StrEnum):
    ONE_TIME = "one-time"
    PERSONAL = "personal"
    SIGN_IN = "sign-in"


@dataclass(frozen=True)
class Person:
    name: str
    role: Role
    groups: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        plain = self.name == inert_line(self.name).strip() and 0 < len(self.name) <= MAX_NAME
        # Rules name a group as `group:NAME`, so such a name would pass for a member.
        if not plain or self.name.casefold().startswith("group:"):
            raise InvalidError(
                f"A name is 1 to {MAX_NAME} visible characters, and does not begin with 'group:'."
            )

    @property
    def may_act(self) -> bool:
        return self.role is Role.APPROVER

    @property
    def approver(self) -> Approver:
        return Approver(self.name, "console", self.groups)


@dataclass(frozen=True)
class Pass:
    kind: Kind
    person: Person
    expires: float


def link(address: str, secret: str) -> str:
    return f"{address.rstrip('/')}/enter?token={secret}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _pass(row: Row) -> Pass:
    kind, name, role, groups, expires = row
    return Pass(Kind(kind), Person(name, Role(role), tuple(json.loads(groups))), expires)


def issue(
    transaction: Transaction, kind: Kind, address: str, person: Person, seconds: float
) -> str:
    """Returns the secret, which cannot be shown again."""
    key, secret = person.name.casefold(), secrets.token_urlsafe(32)
    transaction.run("DELETE FROM console_passes WHERE expires <= ?", (transaction.now,))
    transaction.run(
        "DELETE FROM console_passes WHERE person = ? AND kind = ? AND digest NOT IN (SELECT digest"
        " FROM console_passes WHERE person = ? AND kind = ? ORDER BY expires DESC LIMIT ?)",
        (key, kind.value, key, kind.value, MAX_SIGN_INS - 1),
    )
    who = (key, person.name, person.role.value, json.dumps(person.groups))
    transaction.run(
        "INSERT INTO console_passes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (_digest(secret), kind.value, address, *who, transaction.now + seconds),
    )
    return secret


def find(transaction: Transaction, secret: str, address: str, *kinds: Kind) -> Pass | None:
    row = transaction.row(
        f"SELECT {_COLUMNS} FROM console_passes"
        " WHERE digest = ? AND address IN (?, ?) AND expires > ?",
        (_digest(secret), address, _ANY_ADDRESS, transaction.now),
    )
    return _pass(row) if row and row[0] in kinds else None


def end(transaction: Transaction, secret: str) -> None:
    transaction.run("DELETE FROM console_passes WHERE digest = ?", (_digest(secret),))


def redeem(transaction: Transaction, secret: str, address: str, seconds: float) -> str | None:
    """Exchange a link's secret for a sign-in's."""
    found = find(transaction, secret, address, Kind.ONE_TIME, Kind.PERSONAL)
    if found is None:
        return None
    if found.kind is Kind.ONE_TIME:
        end(transaction, secret)
        return issue(transaction, Kind.SIGN_IN, address, found.person, seconds)
    seconds = min(seconds, found.expires - transaction.now)
    return sign_in(transaction, address, found.person, seconds, "personal link")


def sign_in(
    transaction: Transaction, address: str, person: Person, seconds: float, means: str
) -> str:
    body = {"user": person.name, "role": person.role.value, "means": means}
    record_act(transaction, "console.sign_in", "", body)
    return issue(transaction, Kind.SIGN_IN, address, person, seconds)


def add_person(transaction: Transaction, person: Person, seconds: float, *, by: str) -> str:
    """Returns the secret of a personal link. The person's earlier link and sign-ins end."""
    _forget(transaction, person.name)
    body = {"user": person.name, "role": person.role.value, "groups": person.groups, "by": by}
    record_act(transaction, "approver.add", "", body)
    return issue(transaction, Kind.PERSONAL, _ANY_ADDRESS, person, seconds)


def remove_person(transaction: Transaction, name: str, *, by: str) -> None:
    if not _forget(transaction, inert_line(name).strip()):
        raise InvalidError(f"Nobody is called {name!r}. `portvakt approver list` shows the names.")
    record_act(transaction, "approver.remove", "", {"user": name, "by": by})


def _forget(transaction: Transaction, name: str) -> int:
    return transaction.run("DELETE FROM console_passes WHERE person = ?", (name.casefold(),))


def list_people(transaction: Transaction) -> list[Json]:
    rows = transaction.rows(
        f"SELECT {_COLUMNS} FROM console_passes WHERE kind = ? AND expires > ? ORDER BY person",
        (Kind.PERSONAL.value, transaction.now),
    )
    return [vars(found.person) | {"expires": found.expires} for found in map(_pass, rows)]


def note_team_address(transaction: Transaction, address: str) -> None:
    transaction.run("DELETE FROM console_address")
    transaction.run("INSERT INTO console_address VALUES (?)", (address,))


def team_address(transaction: Transaction) -> str | None:
    row = transaction.row("SELECT address FROM console_address")
    return None if row is None else str(row[0])
