"""One entry of the log, before it is sealed."""

import os
from dataclasses import dataclass, field

from portvakt_policies.vocabulary import Json


def new_call_id() -> str:
    return os.urandom(8).hex()


@dataclass(slots=True)
class Record:
    """Everything but `body` and `customers` is permanent, so must hold no personal data."""

    call: str
    """Shared by all the records of one call. An operator's act gets an id of its own."""
    event: str
    """`call` opens a call, and is a read's only record. Later ones are `decision`, `intent`,
    `outcome` and `undo`. An operator's act, such as `token.issue` or `grant.add`, is `admin`."""
    agent: str
    tool: str
    rule: str
    outcome: str
    body: Json = field(default_factory=dict)
    customers: tuple[str, ...] = ()
    """Every customer that the body tells of, so that it can be erased."""
