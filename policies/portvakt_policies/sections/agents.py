"""The `[agents.NAME]` and `[sessions]` tables."""

from pydantic import Field

from portvakt_policies.section import Duration, Section


class Agent(Section):
    permissions: tuple[str, ...] = Field(
        default=(), description="What it may use. Replaces an inherited list. `*` is a wildcard."
    )
    also: tuple[str, ...] = Field(default=(), description="Permissions to add to inherited ones.")


class Sessions(Section):
    max_ttl: Duration = Field(default=8 * 3600, description="The longest life of a token.")
