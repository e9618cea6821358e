"""The `[console]` table."""

from portvakt_policies.section import Section


class Console(Section):
    pass
