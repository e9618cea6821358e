"""The `[tools]` table."""

from pydantic import Field

from portvakt_policies.section import Section


class Tools(Section):
    load: tuple[str, ...] = Field(
        default=(),
        description="Python files whose `@tool` functions are served, relative to this file. "
        "They run with the server's rights, and the file tools cannot reach them.",
    )
