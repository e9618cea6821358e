"""`portvakt console`."""

import asyncio
import os
from contextlib import suppress

import click

from portvakt.console.screen import obstacle
from portvakt.state import State

_LINK_MINUTES = 15


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
@click.option("--no-open", is_flag=True, help="Only print the link.")
def console(port: int, no_open: bool) -> None:
    """Serve the inbox, activity and overview on this machine, and open them in a browser."""
    from portvakt.console.local import LocalConsole

    with State() as state:
        local = LocalConsole(state, port)
        link = local.one_time_link(_LINK_MINUTES * 60)
        click.echo(link)
        click.echo(
            f"The link works once, within {_LINK_MINUTES} minutes. Never give it to an agent. "
            "Ctrl+C stops the console.",
            err=True,
        )
        if not no_open and not obstacle(os.environ | {"PORTVAKT_CONSOLE": ""}):
            local.show(link)
        with suppress(KeyboardInterrupt):
            asyncio.run(local.serve())
