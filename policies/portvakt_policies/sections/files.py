"""The `[files]` table."""

from portvakt_policies.section import Section


class Files(Section):
    folders: tuple[str, ...] = ()
