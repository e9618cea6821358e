"""`get_weather`: one local day of MET Norway's forecast."""

from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field

from portvakt_policies.vocabulary import Json, Trust
from portvakt_tools.contract import AnyTool, Context, Plan, Result, Supplies
from portvakt_tools.typed import Arguments, ReadTool

if TYPE_CHECKING:
    from portvakt_tools.weather.met import Met


class WeatherArguments(Arguments):
    place: str = Field(
        min_length=1,
        max_length=200,
        description='A town ("Bergen", "Paris, TX") or latitude and longitude ("62.47, 6.15").',
    )
    day: str = Field(
        default="tomorrow",
        max_length=40,
        description='"today", "tomorrow", a weekday or YYYY-MM-DD, in the place\'s time zone.',
    )


class GetWeather(ReadTool[WeatherArguments]):
    name = "get_weather"
    description = (
        "The forecast for one day at one place, up to about nine days ahead: temperature, "
        "precipitation, wind and conditions. A null figure is unknown, not zero."
    )
    permission = "weather.read"
    trust = Trust.OWN
    arguments = WeatherArguments

    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies

    def definition(self) -> Json:
        return {"annotations": {"readOnlyHint": True, "openWorldHint": True}}

    @cached_property
    def _met(self) -> "Met":
        from portvakt_tools.weather.met import Met

        environment = self._supplies.environment
        return Met(
            environment.get("PORTVAKT_MET_URL", ""),
            self._supplies.policy.weather.contact
            or environment.get("PORTVAKT_WEATHER_CONTACT", ""),
            self._supplies.storage / "weather",
        )

    async def apply(self, plan: Plan[WeatherArguments], context: Context) -> Result:
        from portvakt_tools.weather.report import report

        return Result(data=await report(self._met, plan.work.place, plan.work.day))


def build(supplies: Supplies) -> list[AnyTool]:
    return [GetWeather(supplies)]
