"""`portvakt grants`."""

import click

from portvakt.actions import grants as standing
from portvakt.cli.output import json_option, print_rows, timestamp
from portvakt.state import State, os_user


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def grants(context: click.Context, as_json: bool) -> None:
    """Standing answers, made with `portvakt approve --for`, `--calls` or `--always`."""
    if context.invoked_subcommand is None:
        context.invoke(list_, as_json=as_json)


@grants.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the grants in force."""
    with State() as state:
        rows = state.read(standing.list_grants)
    print_rows(
        (row | {"expires": timestamp(row["expires"])} for row in rows),
        ("id", "agent", "tool", "covers", "expires", "calls_left", "approver"),
        as_json,
        "There are no grants.",
    )


@grants.command()
@click.argument("grant", metavar="ID")
def revoke(grant: str) -> None:
    """End a grant."""
    with State() as state:
        state.change(lambda transaction: standing.revoke(transaction, grant, by=os_user()))
    click.echo("Revoked.")
