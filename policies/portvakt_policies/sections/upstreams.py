"""The `[upstreams.NAME]` tables."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from portvakt_policies.section import Duration, Section, VariableName
from portvakt_policies.sections.labels import Label

ShippedLabels = Literal["filesystem", "git", "fetch", "memory", "github", "none"]


def checked_name(name: str) -> str:
    """A name neither holds `__` nor ends in `_`, so `NAME__tool` can be read in only one way."""
    if len(name) > 20 or not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name):
        raise ValueError(
            f"{name!r} cannot name an upstream, since its tools' names could collide or be "
            "refused; use at most 20 letters and digits, with single - or _ between them"
        )
    return name


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('this is no web address; write it like "https://example.com/mcp"')
    return url


UpstreamName = Annotated[str, AfterValidator(checked_name)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class Upstream(Section):
    command: tuple[str, ...] = Field(default=(), description="A program and its arguments.")
    folder: str | None = Field(
        default=None, description="Where the command runs. By default, the policy file's folder."
    )
    env: tuple[VariableName, ...] = Field(
        default=(), description="Variables to pass on to the command, besides the OS basics."
    )
    set_env: dict[VariableName, str] = Field(
        default={}, description="Variables to set for the command. Not for secrets."
    )
    url: Annotated[str, AfterValidator(_web_address)] | None = Field(
        default=None, description="The address of a server over HTTP, instead of a command."
    )
    headers: dict[HeaderName, VariableName] = Field(
        default={}, description="For each header, the variable that holds its value."
    )
    labels: ShippedLabels | None = Field(default=None, description="Shipped labels to start from.")
    tools: dict[str, Label] = Field(
        default={}, description="Labels, by the server's own tool name or a pattern."
    )
    sampling: bool = Field(default=False, description="Whether it may use the host's model.")
    protocol: Literal["auto", "2026-07-28"] = Field(
        default="auto", description="`auto` tries the handshake first, then 2026-07-28."
    )
    timeout: Duration = Field(
        default=300, gt=0, description="How long a call may go without a reply or progress."
    )
    startup_wait: Duration = Field(
        default=8, description="How long the first lists and calls wait for it to start."
    )
    enabled: bool = Field(default=True, description="False turns off an inherited entry.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.url and (self.command or self.env or self.set_env or self.folder):
            raise ValueError("url goes without command, folder, env and set_env; remove one side")
        if self.command and self.headers:
            raise ValueError("headers go with a url; for a command, use env")
        return self
