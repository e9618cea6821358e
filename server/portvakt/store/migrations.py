"""The schema's versions. Version N is the SQL files in `schema/N`, in order of name.

A released version is never edited. Types are those that both databases read: TEXT, BIGINT,
DOUBLE PRECISION and BYTEA. A statement ends with a semicolon at the end of a line. SQLite's
`WITHOUT ROWID` may follow a table, and the PostgreSQL driver drops it.
"""

import re
from pathlib import Path

from portvakt.store.database import BusyError, Database, OutageError, StoreError, Transaction
from portvakt_policies.errors import SetupError

SCHEMA = Path(__file__).with_name("schema")


def migrate(database: Database, schema: Path = SCHEMA) -> None:
    latest = max(int(folder.name) for folder in schema.iterdir() if folder.name.isdigit())
    try:
        if database.read(stored_version) == latest:
            return
    except (BusyError, OutageError):
        raise
    except StoreError:
        pass  # A new database has no version table. Any other fault comes again below.

    def upgrade(transaction: Transaction) -> None:
        transaction.run("CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY)")
        stored = stored_version(transaction)
        if stored > latest:
            raise SetupError(
                f"The database has schema version {stored}, and this Portvakt knows only up to "
                f"{latest}. Upgrade Portvakt."
            )
        for version in range(stored + 1, latest + 1):
            for file in sorted((schema / str(version)).glob("*.sql")):
                for statement in file.read_text(encoding="utf-8").split(";\n"):
                    if statement.strip():
                        transaction.run(statement)
            transaction.run("INSERT INTO schema_versions VALUES (?)", (version,))
        if not database.local and 0 < stored < latest:
            from portvakt.store import postgres_roles

            for role in postgres_roles.server_roles(transaction):
                postgres_roles.grant(transaction, role, table_names(schema))

    database.write(upgrade)


def table_names(schema: Path = SCHEMA) -> list[str]:
    texts = (file.read_text(encoding="utf-8") for file in sorted(schema.glob("*/*.sql")))
    return [name for text in texts for name in re.findall(r"^CREATE TABLE (\w+)", text, re.M)]


def stored_version(transaction: Transaction) -> int:
    return int(transaction.rows("SELECT max(version) FROM schema_versions")[0][0] or 0)
