"""The `[weather]` table."""

from portvakt_policies.section import Section


class Weather(Section):
    pass
