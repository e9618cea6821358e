"""The base class and value types of policy tables."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def seconds(value: object) -> float:
    """Read a duration such as `90s`, `30m`, `8h` or `7d`. A bare number is seconds."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)", str(value).strip().lower())
    if match is None:
        raise ValueError(f'{value!r} is not a duration; write it like "90s", "30m", "8h" or "7d"')
    return float(match[1]) * _SECONDS_IN[match[2] or "s"]


def _time_zone(name: str) -> str:
    from zoneinfo import available_timezones

    for known in available_timezones():
        if known.lower() == name.lower():
            return known
    raise ValueError(f'{name!r} is not a time zone; write it like "Europe/Oslo"')


Duration = Annotated[
    float, BeforeValidator(seconds), WithJsonSchema({"type": ["string", "number"]})
]
"""Seconds."""
TimeZone = Annotated[str, AfterValidator(_time_zone)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
"""The environment variable that holds a secret. A policy never holds the secret itself."""
