"""What is usual for one agent, or for one of its tools. Any two baselines can be added up."""

import json
from dataclasses import dataclass, field

_HABITS = ((3, 7), (6, 60))
"""A habit has shown on 3 of the last 7 days, or, like a weekly job, on 6 of the last 60. Today
does not count, so one sitting reaches at most one."""
_DAYS_KEPT = 61
_SAMPLES_KEPT = 2000
_VERSION = 1
_MAX_STATE = 64 * 1024

Histogram = dict[int, int]


def bucket(value: int) -> int:
    """Round up to four significant bits, which is at most an eighth more."""
    return value if value < 16 else ((value - 1) | ((1 << value.bit_length() - 4) - 1)) + 1


def usual(histogram: Histogram, percent: int) -> int:
    """The value that `percent` in 100 stay within. An average would call every large file odd."""
    above = sum(histogram.values()) * (100 - percent) // 100
    for value in sorted(histogram, reverse=True):
        above -= histogram[value]
        if above < 0:
            return value
    return 0


@dataclass(slots=True)
class Baseline:
    calls: int = 0
    lengths: Histogram = field(default_factory=dict)
    rates: Histogram = field(default_factory=dict)
    """Calls by one session in one minute."""
    hours: dict[int, int] = field(default_factory=dict)
    """Day since 1970: a bit for each UTC hour with a call."""
    oddities: dict[str, dict[int, int]] = field(default_factory=dict)
    """Kind of oddity: day: its greatest size that day."""

    def note(self, kind: str, day: int, size: int) -> None:
        days = self.oddities.setdefault(kind, {})
        days[day] = max(size, days.get(day, 0))

    def is_habit(self, kind: str, today: int, size: int) -> bool:
        """Whether it has lately happened on several days, at half this size or more."""
        days = self.oddities.get(kind, {})
        ages = [today - day for day, seen in days.items() if 2 * seen >= size]
        return any(sum(0 < age <= span for age in ages) >= needed for needed, span in _HABITS)

    def add(self, other: "Baseline") -> None:
        self.calls += other.calls
        for mine, theirs in ((self.lengths, other.lengths), (self.rates, other.rates)):
            for value, count in theirs.items():
                mine[value] = mine.get(value, 0) + count
        for day, hours in other.hours.items():
            self.hours[day] = self.hours.get(day, 0) | hours
        for kind, days in other.oddities.items():
            for day, size in days.items():
                self.note(kind, day, size)

    def fade(self) -> None:
        """Let recent work outweigh old, which also bounds the size."""
        self.lengths, self.rates = _faded(self.lengths), _faded(self.rates)
        self.hours = _latest(self.hours)
        for kind, days in self.oddities.items():
            self.oddities[kind] = _latest(days)

    def dump(self) -> str:
        parts = [_VERSION, self.calls, self.lengths, self.rates, self.hours, self.oddities]
        return json.dumps(parts, separators=(",", ":"))

    @classmethod
    def parse(cls, state: str) -> "Baseline":
        """Raises ValueError for anything that `dump` did not write."""
        if len(state) > _MAX_STATE:
            raise ValueError("it is too long")
        match json.loads(state):
            case [1, int(calls), lengths, rates, hours, dict(oddities)]:
                kinds = {kind: _numbers(days) for kind, days in oddities.items()}
                return cls(calls, _numbers(lengths), _numbers(rates), _numbers(hours), kinds)
        raise ValueError(f"it is not a version {_VERSION} baseline")


def _faded(histogram: Histogram) -> Histogram:
    while sum(histogram.values()) > _SAMPLES_KEPT:
        histogram = {value: count // 2 for value, count in histogram.items() if count > 1}
    return histogram


def _latest(days: dict[int, int]) -> dict[int, int]:
    return dict(sorted(days.items())[-_DAYS_KEPT:])


def _numbers(table: object) -> dict[int, int]:
    if not isinstance(table, dict) or not all(type(n) is int and n >= 0 for n in table.values()):
        raise ValueError("it holds something other than counts")
    return {int(key): number for key, number in table.items()}
