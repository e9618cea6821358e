"""The `[inbox]` table."""

from portvakt_policies.section import Section


class Inbox(Section):
    pass
