"""The `[masking]` table."""

from portvakt_policies.section import Section


class Masking(Section):
    pass
