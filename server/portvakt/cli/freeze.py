"""`portvakt freeze` and `unfreeze`."""

import click

from portvakt.inert import inert_line
from portvakt.sessions import freezes
from portvakt.state import State, os_user

_agent = click.argument("agent", default=freezes.EVERYONE, metavar="[AGENT]")


@click.command()
@_agent
def freeze(agent: str) -> None:
    """Stop an agent, or all of them: calls are refused, and staged ones wait."""
    with State() as state:
        state.change(lambda transaction: freezes.freeze(transaction, agent, by=os_user()))
        _report(state)
        if agent != freezes.EVERYONE and not state.read(
            lambda transaction: transaction.row("SELECT 1 FROM sessions WHERE agent = ?", (agent,))
        ):
            click.echo("No session has used that name yet. Check its spelling and letter case.")


@click.command()
@_agent
def unfreeze(agent: str) -> None:
    """Let an agent, or all of them, go on."""
    with State() as state:
        state.change(lambda transaction: freezes.unfreeze(transaction, agent, by=os_user()))
        _report(state)
        if state.read(lambda transaction: freezes.is_frozen(transaction, agent)):
            raise click.ClickException("All are frozen. `portvakt unfreeze` alone lifts that.")


def _report(state: State) -> None:
    names = [row["agent"] for row in state.read(freezes.list_freezes)]
    frozen = "every agent" if freezes.EVERYONE in names else ", ".join(names) or "nobody"
    click.echo(f"Frozen: {inert_line(frozen)}.")
