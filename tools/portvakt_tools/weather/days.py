"""One local day of a forecast. No clock and no I/O."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Json
from portvakt_tools.weather.forecast import Forecast, Step, conditions

_HOUR = timedelta(hours=1)
_DAYS_AHEAD = {"today": 0, "tomorrow": 1, "day after tomorrow": 2}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class _Span(NamedTuple):
    """The part of a step's period that lies within the day."""

    start: datetime
    end: datetime
    step: Step

    @property
    def hours(self) -> float:
        return (self.end - self.start) / _HOUR


def resolve(day: str, today: date) -> date:
    day = day.strip().lower().removeprefix("the ")
    if day in _DAYS_AHEAD:
        return today + timedelta(_DAYS_AHEAD[day])
    if day in _WEEKDAYS:
        return today + timedelta((_WEEKDAYS.index(day) - today.weekday()) % 7)
    with suppress(ValueError):
        if 1970 < (named := date.fromisoformat(day)).year < 3000:
            return named
    raise InvalidError(f'day: write "today", "tomorrow", a weekday, or a date such as "{today}".')


def summarise(forecast: Forecast, day: date, zone: ZoneInfo) -> Json | None:
    """None if the forecast has no reading on that day."""
    # In UTC, since local arithmetic would hide that a day can have 23 or 25 hours.
    start, end = (
        datetime.combine(day + timedelta(ahead), time(), zone).astimezone(UTC) for ahead in (0, 1)
    )
    instants = [step for step in forecast.steps if start <= step.time < end]
    if not instants:
        return None
    spans = _spans(forecast.steps, start, end)
    amounts = [
        (span, span.step.precipitation * span.hours / span.step.hours)
        for span in spans
        if span.step.precipitation is not None
    ]
    known_hours, day_hours = sum(span.hours for span, _ in amounts), (end - start) / _HOUR
    total = round(math.fsum(amount for _, amount in amounts), 1) if amounts else None
    return {
        "temperature_min_c": _extreme(min, (step.temperature for step in instants)),
        "temperature_max_c": _extreme(max, (step.temperature for step in instants)),
        "precipitation_mm": total,
        "precipitation_approximate": any(span.hours < span.step.hours for span, _ in amounts),
        "precipitation_probability_max_percent": _extreme(max, (s.step.probability for s in spans)),
        "wind_max_ms": _extreme(max, (step.wind for step in instants)),
        "wind_gust_max_ms": _extreme(max, (step.gust for step in instants)),
        "conditions": _timeline(spans, end, zone),
        "coverage": {
            "complete": math.isclose(known_hours, day_hours)
            and all(None not in (step.temperature, step.wind) for step in instants),
            "hours": round(known_hours, 2),
            "hours_in_day": day_hours,
            "readings": len(instants),
            "hourly": all(span.step.hours == 1 for span in spans),
        },
    }


def _spans(steps: tuple[Step, ...], start: datetime, end: datetime) -> list[_Span]:
    following = [*(step.time for step in steps[1:]), end]
    spans = (
        _Span(max(step.time, start), min(step.time + step.hours * _HOUR, next_time, end), step)
        for step, next_time in zip(steps, following, strict=True)
    )
    return [span for span in spans if span.start < span.end]


def _extreme(pick: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return pick(known) if known else None


def _timeline(spans: list[_Span], end: datetime, zone: ZoneInfo) -> list[str]:
    """Every change through the day: the commonest symbol alone would hide a morning's snow."""

    def clock(moment: datetime) -> str:
        return "24:00" if moment == end else f"{moment.astimezone(zone):%H:%M}"

    runs = (
        (words, list(run)) for words, run in groupby(spans, lambda s: conditions(s.step.symbol))
    )
    return [f"{clock(run[0].start)}-{clock(run[-1].end)} {words}" for words, run in runs]
