"""`portvakt database setup`, `migrate` and `move`."""

import os
from contextlib import closing

import click

from portvakt.cli.audit_options import count, say
from portvakt.home import Home
from portvakt.store import migrations, postgres_roles
from portvakt.store.database import (
    SQLITE_FILE,
    URL_VARIABLE,
    database_url,
    open_database,
    open_postgres,
)


@click.group()
def database() -> None:
    """Look after PostgreSQL. Give these commands the owner's URL in PORTVAKT_DATABASE_URL."""


def _url() -> str:
    if url := database_url(os.environ):
        return url
    raise click.UsageError(f"Set {URL_VARIABLE} to the PostgreSQL database, as its owner.")


@database.command()
@click.option("--role", default="portvakt_server", show_default=True, help="The servers' role.")
def setup(role: str) -> None:
    """Make the tables, and a role for servers that cannot change the audit log.

    The role's password is set from PORTVAKT_SERVER_ROLE_PASSWORD, if that is given.
    """
    with closing(open_postgres(_url())) as store:
        migrations.migrate(store)
        postgres_roles.set_up(store, role, os.environ.get(postgres_roles.PASSWORD_VARIABLE, ""))
    say(f"The tables are ready. Give the servers a URL with the role {role}.")


@database.command()
def migrate() -> None:
    """Bring the tables, and the servers' rights, up to this version of Portvakt."""
    with closing(open_database(Home.find())) as store:
        say(f"The schema is at version {store.read(migrations.stored_version)}.")


@database.command()
def move() -> None:
    """Move this home's SQLite installation, log and all, into an unused PostgreSQL database."""
    from portvakt.audit.keys import KEY_FILE_VARIABLE, SigningKeys
    from portvakt.store import postgres_move

    _url()
    home = Home.find()
    moved = postgres_move.move(home, os.environ)
    say(f"Moved everything. The log has {count(moved.records, 'record')}, and verifies.")
    for file in SigningKeys(home, os.environ).files():
        say(f"Give each replica a copy of {file}, and name it in {KEY_FILE_VARIABLE}.")
    if moved.unfinished:
        say(
            f"Unfinished: {count(moved.unfinished, 'call')}. Only a server with the same policy "
            "path, folders and back ends carries those out."
        )
    say(f"Erasure no longer reaches {home.root / SQLITE_FILE}, so delete it once all is well.")
