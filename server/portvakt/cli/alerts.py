"""`portvakt alerts`."""

import time
from contextlib import closing

import click

from portvakt.anomalies.alerts import list_alerts
from portvakt.cli.output import json_option, print_rows, timestamp
from portvakt.home import Home
from portvakt.store.database import open_database

_TABLE_ROWS = 50


def _since(context: click.Context, option: click.Parameter, duration: str | None) -> float | None:
    if duration is None:
        return None
    from portvakt_policies.section import seconds

    try:
        return time.time() - seconds(duration)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option("--tool", metavar="NAME", help="Only those about this tool.")
@click.option("--signal", metavar="NAME", help="Only this signal, such as new_tool.")
@click.option("--call", metavar="CALL", help="Only those about this call.")
@click.option("--since", metavar="DURATION", callback=_since, help="Only the last 30m, 8h, 7d...")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the newest N.")
@json_option
def alerts(
    agent: str | None,
    tool: str | None,
    signal: str | None,
    call: str | None,
    since: float | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List odd behaviour, oldest first. With --json, each row has its evidence."""
    with closing(open_database(Home.find())) as database:
        rows = database.read(
            lambda tx: list_alerts(
                tx, agent=agent, tool=tool, signal=signal, call=call, since=since, limit=limit
            )
        )
    shown = rows if as_json or limit else rows[-_TABLE_ROWS:]
    print_rows(
        ({**row, "time": timestamp(row["time"])} for row in shown),
        ("time", "call", "agent", "tool", "signal", "why"),
        as_json,
        "No alerts.",
    )
    if len(shown) < len(rows):
        click.echo(f"These are the newest of {len(rows):,}. Use --limit to see more.")
