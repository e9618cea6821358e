"""The `[audit]` table."""

from portvakt_policies.section import Section


class Audit(Section):
    pass
