"""The `[weather]` table."""

from pydantic import Field

from portvakt_policies.section import Section


class Weather(Section):
    contact: str = Field(
        default="",
        max_length=200,
        description="Your e-mail address or web site, which MET Norway's terms ask for. "
        "It is sent with every request. If empty, PORTVAKT_WEATHER_CONTACT is used.",
    )
