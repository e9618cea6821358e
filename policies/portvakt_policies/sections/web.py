"""The `[web]` table."""

from portvakt_policies.section import Section


class Web(Section):
    pass
