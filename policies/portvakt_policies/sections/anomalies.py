"""The `[anomalies]` table."""

from typing import Literal

from pydantic import Field

from portvakt_policies.section import Section

Signal = Literal[
    "new_tool", "rate_spike", "long_arguments", "odd_characters", "unusual_hours", "refusal_burst"
]


class Anomalies(Section):
    freeze_on: tuple[Signal, ...] = Field(
        default=(), description="Signals that freeze the agent until `portvakt unfreeze`."
    )
    ignore: tuple[Signal, ...] = Field(default=(), description="Signals that are never raised.")
    learning_days: int = Field(
        default=7,
        ge=0,
        le=60,
        description="Days of work before an agent's tools, hours and call rate are judged.",
    )
    learning_calls: int = Field(
        default=200,
        ge=1,
        description="Calls before an agent's tools, hours and call rate are judged.",
    )
    length_factor: float = Field(
        default=5, gt=1, description="How many times the usual length arguments may be."
    )
    rate_factor: float = Field(
        default=5, gt=1, description="How many times the usual rate a session may call a tool at."
    )
    refusals_a_minute: int = Field(
        default=10,
        ge=2,
        le=100,
        description="How many denied or invalid calls in a minute make a burst.",
    )
