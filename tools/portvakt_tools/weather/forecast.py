"""A Locationforecast 2.0 body, reduced to figures and our own words."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

_SKIES = {
    "clearsky": "clear sky",
    "fair": "fair",
    "partlycloudy": "partly cloudy",
    "cloudy": "cloudy",
    "fog": "fog",
}
# The service spells two of its codes "lights...".
_FALLING = re.compile(r"(light|heavy)?s?(rain|sleet|snow)(showers)?(andthunder)?")


def _plausible(time: datetime) -> datetime:
    if not 1970 < time.year < 3000:
        raise ValueError("not a time that a forecast can have")
    return time.astimezone(UTC)


Time = Annotated[AwareDatetime, AfterValidator(_plausible)]
Figure = Annotated[float, Field(strict=True, ge=-200, le=5000)] | None


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Step(Record):
    time: Time
    temperature: Figure
    wind: Figure
    gust: Figure
    hours: int = Field(ge=0, le=6)
    """The length of the period that starts here, which the fields below describe."""
    precipitation: Figure
    probability: Figure
    symbol: str = Field(max_length=60)
    """As the service wrote it. Only `conditions(symbol)` may be shown."""


class Forecast(Record):
    updated: Time | None
    steps: tuple[Step, ...] = Field(min_length=1, max_length=1000)


def parse(body: Any) -> Forecast:
    """Raises ValueError if it is not a forecast."""
    try:
        properties = body["properties"]
        data_at = {datetime.fromisoformat(s["time"]): s["data"] for s in properties["timeseries"]}
        times = sorted(data_at)
        steps = [
            _step(time, data_at[time], (following - time).total_seconds() > 3600)
            for time, following in zip(times, times[1:] + times[-1:], strict=True)
        ]
        return Forecast(updated=properties.get("meta", {}).get("updated_at"), steps=tuple(steps))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not a forecast") from error


def _step(time: datetime, data: Any, long_wait: bool) -> Step:
    """Periods overlap, so keep only the one that reaches the next step."""
    lengths = (6, 1) if long_wait else (1, 6)
    hours = next((hours for hours in lengths if data.get(f"next_{hours}_hours")), 0)
    period = data.get(f"next_{hours}_hours", {})
    instant, details = data.get("instant", {}).get("details", {}), period.get("details", {})
    return Step(
        time=time,
        temperature=instant.get("air_temperature"),
        wind=instant.get("wind_speed"),
        gust=instant.get("wind_speed_of_gust"),
        hours=hours,
        precipitation=details.get("precipitation_amount"),
        probability=details.get("probability_of_precipitation"),
        symbol=str(period.get("summary", {}).get("symbol_code"))[:60],
    )


def conditions(symbol: str) -> str:
    code = symbol.partition("_")[0]
    if match := _FALLING.fullmatch(code):
        return " ".join(filter(None, [*match.groups()[:3], match[4] and "and thunder"]))
    return _SKIES.get(code, "unknown")
