"""The `[team]` table."""

from portvakt_policies.section import Section


class Team(Section):
    pass
