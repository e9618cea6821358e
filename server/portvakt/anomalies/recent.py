"""What sessions have done in the last minutes."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import TypeVar

from portvakt.anomalies.alerts import Alert

MINUTE = 60
MAX_ENTRIES = 10_000

V = TypeVar("V")


def put(table: OrderedDict[int, V], key: int, value: V) -> None:
    """Make it the newest entry. Keys are hashes, so a long name takes no more room."""
    table[key] = value
    table.move_to_end(key)
    if len(table) > MAX_ENTRIES:
        table.popitem(last=False)


@dataclass(slots=True)
class Minute:
    """One session's calls to one tool."""

    agent: str
    tool: str
    start: float
    before: int
    """The calls of the minute before this one."""
    calls: int = 0
    flagged: bool = False

    def rate(self, now: float) -> int:
        """Calls in the last 60 seconds, taking the earlier minute's as evenly spread."""
        return self.calls + int(self.before * (1 - (now - self.start) / MINUTE))


@dataclass(slots=True)
class Episode:
    """A finding that lasts."""

    repeat: Alert
    until: float
