"""`portvakt undo`."""

import asyncio

import click

from portvakt.actions.action import WAITING, Action
from portvakt.actions.undo import Undoer, action_of, changes_since, obstacle
from portvakt.cli.approvals import at_the_terminal
from portvakt.cli.output import confirm, yes_option
from portvakt.inert import inert_line
from portvakt.state import State
from portvakt_policies.errors import PortvaktError


@click.command()
@click.argument("call", required=False)
@click.option("--since", metavar="CALL", help="That call and all after it in its session.")
@yes_option
def undo(call: str | None, since: str | None, yes: bool) -> None:
    """Take back a call, or cancel it if it is still waiting."""
    if (call is None) == (since is None):
        raise click.UsageError(
            "Give either CALL or --since CALL. `portvakt audit list` shows calls."
        )
    with State() as state:
        chosen = state.read(
            lambda it: changes_since(it, since) if since else [action_of(it, call or "")]
        )
        for action in chosen:
            verb = "Cancel" if action.state in WAITING else "Undo"
            why = obstacle(action)
            click.echo(_line("Cannot take back", action, why) if why else _line(verb, action))
        possible = [action for action in chosen if not obstacle(action)]
        if not possible:
            click.echo("Nothing can be taken back." if chosen else "Nothing has changed since.")
            raise SystemExit(1 if chosen else 0)
        confirm("Go ahead?", yes)
        if not asyncio.run(_take_back(state, possible)):
            raise SystemExit(1)


async def _take_back(state: State, chosen: list[Action]) -> bool:
    undoer = Undoer(state, at_the_terminal())
    all_went_well = True
    try:
        for action in chosen:
            try:
                click.echo(_line((await undoer.take_back(action.id)).state.capitalize(), action))
            except PortvaktError as error:
                all_went_well = False
                click.echo(_line("Not taken back", action, f"{error} {error.quoted}"), err=True)
    finally:
        await undoer.close()
    return all_went_well


def _line(verb: str, action: Action, why: str = "") -> str:
    summary = action.details.summary.rstrip(".") or action.tool
    return inert_line(f"{verb}: {summary} ({action.tool}, {action.id}). {why}".strip())
