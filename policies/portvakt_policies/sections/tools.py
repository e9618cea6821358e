"""The `[tools]` table."""

from portvakt_policies.section import Section


class Tools(Section):
    pass
