"""Bounded tables of what has just happened, and the pace of each session's calls."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import TypeVar

from portvakt.anomalies.alerts import storable
from portvakt.anomalies.baseline import bucket
from portvakt.anomalies.memory import Memory

MINUTE = 60
MAX_ENTRIES = 10_000

K = TypeVar("K")
V = TypeVar("V")


def put(table: OrderedDict[K, V], key: K, value: V) -> None:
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


class Pace:
    """Counts by session, so that many clients at once are not a spike."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._minutes: OrderedDict[int, Minute] = OrderedDict()

    def count(self, agent: str, session: str, tool: str, now: float) -> Minute:
        minutes, key = self._minutes, hash((agent, session, tool))
        minute = minutes.get(key)
        if minute is None or not -MINUTE < now - minute.start < MINUTE:
            start, before = now, 0
            if minute:
                self._learn(minutes.pop(key))
                if 0 < now - minute.start < 2 * MINUTE:
                    start, before = minute.start + MINUTE, minute.calls
            while minutes and next(iter(minutes.values())).start < now - 2 * MINUTE:
                self._learn(minutes.popitem(last=False)[1])
            minute = Minute(storable(agent), storable(tool), start, before)
            put(minutes, key, minute)
        minute.calls += 1
        return minute

    def _learn(self, minute: Minute) -> None:
        """Only once the minute is over, so that the start of a spike teaches nothing."""
        if not minute.flagged:
            rate = bucket(minute.calls)
            for baseline in self._memory.open(minute.agent, minute.tool):
                baseline.rates[rate] = baseline.rates.get(rate, 0) + 1
