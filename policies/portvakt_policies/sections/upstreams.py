"""The `[upstreams]` table."""

from portvakt_policies.section import Section


class Upstream(Section):
    pass
