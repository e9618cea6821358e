"""The whole answer as one structure, since some hosts show the model nothing else."""

import asyncio
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from portvakt_policies.errors import FailedError, InvalidError
from portvakt_policies.vocabulary import Json
from portvakt_tools.weather import days, places
from portvakt_tools.weather.met import SERVICE, Met

_CREDIT = (
    "Based on data from MET Norway, with places from GeoNames. "
    "Both CC BY 4.0: https://creativecommons.org/licenses/by/4.0/"
)


async def report(met: Met, place_text: str, day_text: str) -> Json:
    place, alternatives, place_note = await asyncio.to_thread(places.find, place_text)
    zone = ZoneInfo(place.time_zone)
    today = datetime.fromtimestamp(time.time(), zone).date()
    day = days.resolve(day_text, today)
    entry, trouble = await met.forecast(place.latitude, place.longitude)
    age = max(0, round((time.time() - entry.fetched) / 60))
    forecast = entry.forecast

    summary = days.summarise(forecast, day, zone)
    if summary is None:
        first, last = (forecast.steps[end].time.astimezone(zone).date() for end in (0, -1))
        gap = f"forecast for {place.label} covers {first} to {last}, and has nothing for {day}."
        if trouble:
            raise FailedError(f"{trouble} The cached {gap}")
        raise InvalidError(f"day: the {gap} Choose a day in that range; today there is {today}.")

    notes = {
        place_note: bool(place_note),
        f"This is a cached forecast, {age} minutes old. {trouble}": bool(trouble),
        "The figures cover only part of the day.": not summary["coverage"]["complete"],
        "Readings are up to six hours apart, so the true extremes may lie beyond them.": (
            not summary["coverage"]["hourly"]
        ),
        "MET Norway marks this version of its service as deprecated or beta. "
        "The operator should look for a newer Portvakt.": entry.deprecated,
        "It came from the server named in PORTVAKT_MET_URL, which may be a stand-in.": (
            met.base != SERVICE
        ),
    }
    return {
        "place": place.label,
        "date": day.isoformat(),
        **summary,
        "latitude": place.latitude,
        "longitude": place.longitude,
        "time_zone": place.time_zone,
        "alternatives": list(alternatives),
        "forecast_updated": forecast.updated.isoformat() if forecast.updated else None,
        "age_minutes": age,
        "stale": bool(trouble),
        "notes": [note for note, applies in notes.items() if applies],
        "credit": _CREDIT,
    }
