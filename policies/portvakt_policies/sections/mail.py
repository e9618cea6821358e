"""The `[mail]` table."""

from portvakt_policies.section import Section


class Mail(Section):
    pass
