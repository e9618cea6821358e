"""Reads an iCalendar file, with its repeats, exceptions and time zones worked out."""

import os
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events
from pydantic import Field

from portvakt import FailedError, InvalidError, tool

CALENDAR = Path(os.environ.get("CALENDAR_FILE") or Path(__file__).with_name("sample.ics"))
HOME_ZONE = ZoneInfo("Europe/Oslo")
MOST_EVENTS = 500


@dataclass
class Event:
    title: str
    location: str
    start: datetime | date
    end: datetime | date


# Trust is "open" because anyone can send an invitation.
@tool(permission="calendar.read", effect="read", trust="open")
def list_events(
    first_day: date,
    days: Annotated[int, Field(ge=1, le=92)] = 7,
    time_zone: ZoneInfo = HOME_ZONE,
) -> dict[str, list[Event]]:
    """The events in some days. An all-day event has dates, and its end is its last day."""

    def moment(value: date) -> datetime:
        when = value if isinstance(value, datetime) else datetime.combine(value, time())
        # RFC 5545 3.3.5: a time with no zone is local wherever one is.
        return when.astimezone(time_zone) if when.tzinfo else when.replace(tzinfo=time_zone)

    def shown(event: icalendar.Event) -> Event:
        start, end = event.start, event.end
        if isinstance(start, datetime):
            start, end = moment(start), moment(end)
        else:
            end = max(start, end - timedelta(days=1))
        return Event(str(event.get("SUMMARY", "")), str(event.get("LOCATION", "")), start, end)

    period = moment(first_day), moment(first_day + timedelta(days=days))
    found = recurring_ical_events.of(read_calendar()).between(*period)
    if len(found) > MOST_EVENTS:
        raise InvalidError(f"Those days have over {MOST_EVENTS} events. Ask for fewer days.")
    events = [shown(it) for it in found if str(it.get("STATUS")).upper() != "CANCELLED"]
    return {"events": sorted(events, key=lambda event: moment(event.start))}


def read_calendar() -> icalendar.Calendar:
    try:
        calendar = icalendar.Calendar.from_ical(CALENDAR.read_bytes())
    except (OSError, ValueError):
        raise FailedError("The calendar cannot be read. Check CALENDAR_FILE.") from None
    for event in calendar.events:
        if any(map(repeats_within_the_hour, event.rrules)):
            why = "This event repeats too often to be worked out. The user has to remove it."
            raise FailedError(why, quoted=str(event.get("SUMMARY", "")))
    return calendar


def repeats_within_the_hour(rule: icalendar.vRecur) -> bool:
    """One such invitation could keep the reader busy for hours."""
    many = any(len(rule.get(part, ())) > 1 for part in ("BYMINUTE", "BYSECOND"))
    return many or bool({"MINUTELY", "SECONDLY"}.intersection(rule.get("FREQ", ())))
