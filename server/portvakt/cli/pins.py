"""`portvakt pins`."""

from dataclasses import asdict
from functools import partial

import click

from portvakt import pins as pinned
from portvakt.cli.output import confirm, json_option, print_rows, timestamp, yes_option
from portvakt.inert import inert, inert_line
from portvakt.state import State, os_user


@click.group()
def pins() -> None:
    """Wrapped tools that are withheld because their definition is new, changed or suspect."""


@pins.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the definitions that wait for a person."""
    with State() as state:
        changes = state.read(pinned.pending)
    print_rows(
        (asdict(change) | {"noticed": timestamp(change.noticed)} for change in changes),
        ("id", "name", "kind", "noticed", "server"),
        as_json,
        "No definition is waiting.",
    )


@pins.command()
@click.argument("change", metavar="ID")
def show(change: str) -> None:
    """Show what has changed."""
    with State() as state:
        _print(state.read(partial(pinned.find, change_id=change)))


@pins.command()
@click.argument("changes", metavar="ID...", nargs=-1, required=True)
@yes_option
def accept(changes: tuple[str, ...], yes: bool) -> None:
    """Show each change, and offer its tool again."""
    with State() as state:
        for change in changes:
            _print(state.read(partial(pinned.find, change_id=change)))
            confirm("Accept this definition?", yes)
            state.change(partial(pinned.accept, change_id=change, by=os_user()))
            click.echo("Accepted.")


def _print(change: pinned.Change) -> None:
    click.echo(inert_line(f"{change.name} ({change.kind}), of {change.server}"))
    if change.findings:
        click.echo(f"It reads like a prompt injection: {', '.join(change.findings)}.")
    click.echo(inert(change.diff))
