"""What a tool that we did not write does, and what its arguments mean."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from portvakt_policies.section import Section
from portvakt_policies.vocabulary import Effect, Trust

Arguments = tuple[Annotated[str, Field(pattern=r"^[^.]+(\.[^.]+)*$")], ...]
"""Argument names. `message.to` reaches into an object, and into each object of a list."""


class Label(Section):
    effect: Effect = Field(default=Effect.IRREVERSIBLE, description="The most that the tool does.")
    trust: Trust = Field(default=Trust.OPEN, description="Who can write what it returns.")
    audience: Arguments = Field(
        default=(), description="Arguments that name recipients, such as `to` and `cc`."
    )
    fixed_audience: tuple[str, ...] = Field(
        default=(),
        description="Parties who see every message, such as a calendar's owner or a set channel.",
    )
    urls: Arguments = Field(default=(), description="Arguments that are addresses to visit.")
    paths: Arguments = Field(default=(), description="Arguments that are local paths.")
    text: Arguments = Field(
        default=(),
        description="Arguments that others will read. For a message or a fetch, so is every "
        "string that no other key names.",
    )
    unsent: Arguments = Field(
        default=(),
        description="Arguments that carry no free text to anyone, such as an id, a date or a mode.",
    )
    attachments: Arguments = Field(
        default=(),
        description="Arguments that name content to send along, which the gate cannot read. "
        "A call that uses one asks.",
    )
    bound: Arguments = Field(
        default=(),
        description="Arguments that name the place worked in, such as `owner` and `repo`. Grants "
        "bind to them, and changing one place after reading another asks.",
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        sends = self.audience or self.fixed_audience or self.attachments
        if sends and self.effect in (Effect.READ, Effect.WRITE, Effect.FETCH):
            raise ValueError(
                f'a tool with an audience or attachments is no "{self.effect}"; '
                'write effect = "message"'
            )
        meaningful = {*self.audience, *self.urls, *self.text, *self.attachments}
        if both := sorted(meaningful.intersection(self.unsent)):
            raise ValueError(f"{both[0]!r} is both sent and unsent; remove it from one list")
        return self
