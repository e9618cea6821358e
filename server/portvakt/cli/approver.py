"""`portvakt approver`."""

import click

from portvakt.cli.options import Duration
from portvakt.cli.output import json_option, print_rows, timestamp
from portvakt.console import passes
from portvakt.console.passes import Person, Role
from portvakt.inert import inert_line
from portvakt.state import State, os_user


@click.group()
def approver() -> None:
    """Personal links to the team's console, for a shop with no company sign-in."""


@approver.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice([role.value for role in Role], case_sensitive=False),
    default="approver",
    show_default=True,
)
@click.option("--group", "groups", multiple=True, help="For rules' `group:NAME`. Repeatable.")
@click.option("--ttl", type=Duration(), default="90d", show_default=True)
@click.option("--url", help="The console's address. By default, that of the team server.")
def add(name: str, role: str, groups: tuple[str, ...], ttl: float, url: str | None) -> None:
    """Print a person's link, and nothing else. It replaces their earlier one.

    Use the NAME that their agents' tokens have as user, so that they cannot approve their own.
    """
    from portvakt.console.app import checked_address

    if not 0 < ttl <= 3650 * 86400:
        raise click.BadParameter("give more than 0 seconds, and at most 3650d.", param_hint="--ttl")
    person = Person(name.strip(), Role(role), groups)
    with State() as state:
        if (address := url or state.read(passes.team_address)) is None:
            raise click.UsageError(
                "No team server has run here yet. Start `portvakt serve --http` first, or give "
                "--url https://HOST/console."
            )
        address = checked_address(address)
        secret = state.change(lambda it: passes.add_person(it, person, ttl, by=os_user()))
    click.echo(passes.link(address, secret))
    click.echo(f"Send it to {person.name} alone: it is their password.", err=True)


@approver.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the people who have a link."""
    with State() as state:
        people = state.read(passes.list_people)
    for row in people:
        row["expires"] = timestamp(row["expires"])
        row["groups"] = row["groups"] if as_json else ", ".join(row["groups"])
    print_rows(
        people,
        ("name", "role", "groups", "expires"),
        as_json,
        "Nobody has a link. `portvakt approver add NAME` makes one.",
    )


@approver.command()
@click.argument("name")
def remove(name: str) -> None:
    """End a person's link, and sign them out everywhere."""
    with State() as state:
        state.change(lambda transaction: passes.remove_person(transaction, name, by=os_user()))
    click.echo(f"Removed {inert_line(name)}.")
