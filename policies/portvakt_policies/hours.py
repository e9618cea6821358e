"""Whether a limit's hours and days are open."""

from datetime import datetime, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

from portvakt_policies.sections.rules import Day, Limit


def is_open(limit: Limit, now: float) -> bool:
    if limit.timezone is None:
        return True
    local = datetime.fromtimestamp(now, ZoneInfo(limit.timezone))
    if limit.hours:
        opens, closes = (_minutes(clock) for clock in limit.hours.split("-"))
        minute = local.hour * 60 + local.minute
        if closes <= opens and minute < closes:
            local -= timedelta(days=1)  # A night shift belongs to the day on which it began.
        elif minute < opens or opens < closes <= minute:
            return False
    return not limit.days or get_args(Day)[local.weekday()] in limit.days


def opening_times(limit: Limit) -> str:
    return f"{', '.join(limit.days)} {limit.hours or ''} ({limit.timezone})".strip()


def _minutes(clock: str) -> int:
    hours, minutes = clock.split(":")
    return int(hours) * 60 + int(minutes)
