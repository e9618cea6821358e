"""The `[anomalies]` table."""

from portvakt_policies.section import Section


class Anomalies(Section):
    pass
