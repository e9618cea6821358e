"""`portvakt admin`."""

import json

import click

from portvakt.cli.output import json_option, print_rows, timestamp
from portvakt.state import State, os_user
from portvakt.team import credentials


@click.group()
def admin() -> None:
    """Credentials for the admin API and the metrics. Never give one to an agent."""


@admin.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    type=click.Choice(credentials.SCOPES),
    help="Allow only this. Repeatable; by default, all.",
)
def add(name: str, scopes: tuple[str, ...]) -> None:
    """Print a new credential, and nothing else. It cannot be shown again."""
    granted = scopes or credentials.SCOPES
    with State() as state:
        click.echo(state.change(lambda it: credentials.add(it, name, granted, by=os_user())))


@admin.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a credential now. Sessions that it issued go on."""
    with State() as state:
        state.change(lambda it: credentials.revoke(it, name, by=os_user()))
    click.echo("Revoked.")


@admin.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the credentials."""
    with State() as state:
        found = state.read(credentials.every)
    rows = (
        {"name": it.name, "scopes": " ".join(it.scopes), "created": timestamp(it.created)}
        for it in found
    )
    print_rows(rows, ("name", "scopes", "created"), as_json, "There are no credentials.")


@admin.command()
def openapi() -> None:
    """Print the admin API's OpenAPI description."""
    from portvakt.team.openapi import description

    click.echo(json.dumps(description(), indent=2))
