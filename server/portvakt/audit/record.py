"""One entry of the log, before it is sealed."""

import os
import time
from dataclasses import dataclass, field

from portvakt.state import os_user
from portvakt_policies.vocabulary import Json


def new_call_id() -> str:
    # The time comes first so that the index of calls grows at one end, however long the log is.
    return f"{int(time.time()):08x}{os.urandom(6).hex()}"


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


def operator_record(act: str, body: Json) -> Record:
    """An act of the person who runs this process."""
    return Record(new_call_id(), "admin", "", act, "", "done", {"user": os_user(), **body})
