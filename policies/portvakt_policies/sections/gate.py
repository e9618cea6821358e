"""The `[gate]` table."""

from portvakt_policies.section import Section


class Gate(Section):
    pass
