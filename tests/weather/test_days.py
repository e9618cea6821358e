import json
import time
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from portvakt_policies.errors import InvalidError
from portvakt_tools.weather import days, forecast, stand_in
from tests.support.needs import outside_data

OSLO = ZoneInfo("Europe/Oslo")


def recording(place):
    names = {
        "Oslo": "met_compact_oslo_2026-02-06.json",
        "London": "met_complete_london_2020-07-20_with_headers.json",
    }
    body = json.loads(outside_data(f"weather/{names[place]}").read_bytes())
    return body.get("data", body)


def figures(report):
    names = ("temperature_min_c", "temperature_max_c", "wind_max_ms", "precipitation_mm")
    return tuple(report[name] for name in names)


def steady_rain(start, count, hours=1):
    data = {
        "instant": {"details": {"air_temperature": 1, "wind_speed": 2}},
        f"next_{hours}_hours": {"details": {"precipitation_amount": hours}},
    }
    times = (datetime.fromisoformat(start) + timedelta(hours=n * hours) for n in range(count))
    return {"properties": {"timeseries": [{"time": t.isoformat(), "data": data} for t in times]}}


@pytest.mark.parametrize(
    ("place", "day", "readings", "expected"),
    [
        ("Oslo", "2026-02-07", 24, (-5.9, -2.7, 6.9, 2.6)),
        ("Oslo", "2026-02-09", 5, (-7.1, -4.3, 2.3, 0.0)),
        ("London", "2020-07-21", 24, (10.9, 20.2, 2.7, 0.0)),
        ("London", "2020-07-25", 4, (16.3, 23.0, 5.2, 1.1)),
    ],
)
async def test_recorded_days_whatever_the_clock(service, ask, place, day, readings, expected):
    service.body = recording(place)
    report = await ask(place, day=day)
    assert (report["date"], figures(report)) == (day, expected)
    assert report["coverage"]["readings"] == readings
    assert report["coverage"]["complete"]


@pytest.mark.parametrize("shift", [0, 333])
async def test_tomorrow_shows_the_snow_and_leaves_gusts_unknown(service, ask, later, shift):
    service.body = recording("Oslo")
    for step in service.body["properties"]["timeseries"]:
        step["time"] = (datetime.fromisoformat(step["time"]) + timedelta(shift)).isoformat()
    later((datetime(2026, 2, 6, 21, tzinfo=UTC) + timedelta(shift)).timestamp() - time.time())
    report = await ask()
    assert figures(report) == (-5.9, -2.7, 6.9, 2.6)
    assert "snow" in report["conditions"][0]
    assert report["wind_gust_max_ms"] is report["precipitation_probability_max_percent"] is None
    assert "MET Norway" in report["credit"]
    today = await ask(day="Today")
    assert (today["coverage"]["complete"], today["coverage"]["hours"]) == (False, 2)


async def test_tomorrow_is_the_places_own(service, ask, later):
    now = datetime(2026, 2, 6, 23, 30, tzinfo=UTC)
    service.body = stand_in.made_up_forecast(now)
    later(now.timestamp() - time.time())
    assert (await ask("Oslo"))["date"] == "2026-02-08"
    assert (await ask("40.7, -74.0"))["date"] == "2026-02-07"
    assert (await ask("Oslo", day="monday"))["date"] == "2026-02-09"


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
@pytest.mark.parametrize("step", [1, 6])
def test_days_when_the_clocks_change(day, hours, step):
    day = date.fromisoformat(day)
    parsed = forecast.parse(steady_rain(f"{day - timedelta(1)}T00:00Z", 72, step))
    summary = days.summarise(parsed, day, OSLO)
    assert summary["precipitation_mm"] == summary["coverage"]["hours_in_day"] == hours
    assert summary["precipitation_approximate"] == (step == 6)


def test_missing_values_are_unknown():
    body = steady_rain("2026-01-01T00:00Z", 72)
    for step in body["properties"]["timeseries"]:
        step["data"] = {"instant": {"details": {}}, "next_1_hours": {"details": {}}}
    summary = days.summarise(forecast.parse(body), date(2026, 1, 2), OSLO)
    assert figures(summary) == (None,) * 4
    assert not summary["coverage"]["complete"]


@pytest.mark.parametrize("day", ["", "soon", "2026-02-30", "7/2/2026", "9999-12-31", "0001-01-01"])
async def test_a_bad_day_costs_no_request(service, ask, day):
    with pytest.raises(InvalidError, match="a weekday"):
        await ask(day=day)
    assert not service.requests


async def test_a_day_out_of_range_names_the_range(service, ask):
    service.body = steady_rain("2026-01-01T00:00Z", 40)
    with pytest.raises(InvalidError, match="covers 2026-01-01 to 2026-01-02"):
        await ask(day="2026-03-01")


@pytest.mark.parametrize(
    ("symbol", "words"),
    [
        ("lightssnowshowersandthunder_day", "light snow showers and thunder"),
        ("sleet", "sleet"),
        ("fair_polartwilight", "fair"),
        ("volcanicash", "unknown"),
    ],
)
def test_symbols_become_our_words(symbol, words):
    assert forecast.conditions(symbol) == words
