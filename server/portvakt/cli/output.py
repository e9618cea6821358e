"""What commands share in printing and asking."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click

from portvakt.inert import inert_line
from portvakt_policies.vocabulary import Json

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def print_rows(rows: Iterable[Json], columns: Sequence[str], as_json: bool, empty: str) -> None:
    """Print whole rows as JSON, or some columns as a table in which every cell is inert."""
    if as_json:
        for row in rows:
            click.echo(json.dumps(row))
        return
    table = [[_cell(row.get(column)) for column in columns] for row in rows]
    if not table:
        click.echo(empty)
        return
    table.insert(0, [column.upper() for column in columns])
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    for cells in table:
        click.echo("  ".join(map(str.ljust, cells, widths)).rstrip())


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else inert_line(str(value))


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def confirm(question: str, yes: bool) -> None:
    """Go on only with `--yes` or a person's yes. Without a terminal, never wait."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.ClickException("There is no terminal to ask in. Add --yes to go ahead.")
    click.confirm(question, abort=True)
