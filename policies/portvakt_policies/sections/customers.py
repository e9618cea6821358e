"""The `[customers]` table."""

from portvakt_policies.section import Section


class Customers(Section):
    pass
