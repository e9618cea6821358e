"""The recorded calls, each with the deployment that served it."""

from collections.abc import Iterator
from functools import cache, partial

from portvakt import deployment
from portvakt.audit import reading
from portvakt.deployment import Deployment
from portvakt.store.database import Database
from portvakt_policies.vocabulary import Json


def calls(database: Database, wanted: reading.Filter) -> Iterator[tuple[Json, Deployment | None]]:
    """Oldest first. An erased record no longer tells its deployment."""

    @cache
    def served_by(identity: str | None) -> Deployment | None:
        try:
            return database.read(partial(deployment.stored, deployment_id=identity or ""))
        except IndexError:
            return None

    for rows in reading.pages(database, wanted):
        for row in rows:
            if row["event"] == "call":
                yield row, served_by(row.get("deployment"))
