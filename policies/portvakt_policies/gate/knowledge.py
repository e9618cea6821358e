"""What the gate knows of a session."""

from dataclasses import dataclass
from typing import TypeAlias

from portvakt_policies.vocabulary import Trust

Bound: TypeAlias = tuple[tuple[str, str], ...]


@dataclass(slots=True)
class Reading:
    """One untrusted result."""

    call: str
    source: str
    trust: Trust
    text: str
    """As the model read it: masked, and with no JSON escapes."""
    authors: tuple[str, ...] = ()
    """Everyone who wrote any of it, if the back end proves that."""
    suspicious: bool = False
    bound: Bound = ()


@dataclass(frozen=True, slots=True)
class Knowledge:
    readings: tuple[Reading, ...] = ()
    """Oldest first."""
    incomplete: bool = False
    """Whether the session has read text that `readings` lacks."""
    bounds: tuple[Bound, ...] = ()
    """Bound arguments of what it has read, besides those in `readings`."""
    vouched: frozenset[str] = frozenset()
    """The `vouchers` of calls that a person approved."""
    declared: tuple[str, ...] = ()
    """Destinations named when the token was issued."""
