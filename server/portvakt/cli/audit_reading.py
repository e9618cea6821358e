"""`portvakt audit list`, `show` and `report`."""

import json
from pathlib import Path
from typing import Any

import click

from portvakt.audit import reading
from portvakt.audit.sealing import record_time
from portvakt.cli import audit_options as shared
from portvakt.cli.audit_options import Moment, count, say
from portvakt.cli.output import json_option, print_rows
from portvakt_policies.vocabulary import Json

_COLUMNS = ("time", "call", "agent", "tool", "outcome", "arguments")
_SHOWN_OF_ARGUMENTS = 60
_REPORT = {
    "calls": ("Calls by person and agent", ("user", "agent", "calls", "outcomes")),
    "approvals": (
        "Approvals",
        ("time", "call", "tool", "decision", "outcome", "approver", "channel"),
    ),
    "grants": ("Grants", ("time", "tool", "user", "details")),
    "policy_changes": ("Policy changes", ("time", "user", "name", "policy")),
    "other_acts": ("Other acts of operators", ("time", "tool", "user", "details")),
}
_NOT_DETAILS = {"index", "time", "call", "event", "tool", "rule", "outcome", "user", "records"}


@click.command("list")
@click.option("--all", "everything", is_flag=True, help="Every matching call.")
@click.option("--limit", "-n", type=click.IntRange(1), default=50, help="How many of the newest.")
@click.option("--agent")
@click.option("--tool")
@click.option("--session")
@click.option("--customer")
@click.option("--user")
@click.option("--outcome", help="The latest outcome, such as done, denied or pending.")
@click.option("--since", type=Moment(), help="A date or time in UTC, or an age such as 2h.")
@click.option("--until", type=Moment(day_end=True), help="A date includes that whole day.")
@click.option("--search", "--text", "text", help="Text in the arguments, reason or result.")
@json_option
def list_calls(
    everything: bool,
    limit: int,
    since: float | None,
    until: float | None,
    as_json: bool,
    **exact: Any,
) -> None:
    """List the last 50 calls and operators' acts, oldest first.

    Loads of a policy are listed only with `--tool policy.load`.
    """
    first, last = (None if moment is None else record_time(moment) for moment in (since, until))
    asked = reading.Filter(since=first, until=last)._replace(**exact)
    wanted = asked._replace(policy_loads=asked.tool is not None)
    database = shared.database()
    if everything:
        pages = reading.pages(database, wanted)
    else:
        pages = iter([reading.latest(database, wanted, limit)])
    empty = "The log has no calls." if asked == reading.EVERYTHING else "No call matches."
    _print_calls(next(pages, []), as_json, empty)
    for rows in pages:
        _print_calls(rows, as_json, empty)


def _print_calls(rows: list[Json], as_json: bool, empty: str) -> None:
    print_rows(rows if as_json else map(_brief, rows), _COLUMNS, as_json, empty)


def _brief(row: Json) -> Json:
    text = "(erased)" if row.get("erased") else _text(row["arguments"] or "")
    if len(text) > _SHOWN_OF_ARGUMENTS:
        text = text[: _SHOWN_OF_ARGUMENTS - 1] + "…"
    return {**row, "arguments": text}


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@click.command()
@click.argument("call")
@json_option
def show(call: str, as_json: bool) -> None:
    """Show all that the log holds about one call."""
    row = shared.database().read(lambda transaction: reading.find_call(transaction, call))
    if as_json:
        click.echo(json.dumps(row))
        return
    steps = row.pop("steps")
    print_fields(row)
    click.echo()
    print_rows(steps, ("time", "event", "outcome", "rule", "approver", "channel"), False, "")


def print_fields(fields: Json) -> None:
    for name, value in fields.items():
        if value not in (None, "", []):
            aside = " (the agent's own words)" if name == "reason" else ""
            say(f"{name + aside + ':':<12} {_text(value)}")


@click.command()
@click.option("--from", "since", type=Moment(), default="1970-01-01", help="The first day, in UTC.")
@click.option("--to", "until", type=Moment(day_end=True), default="0s", help="The last day.")
@shared.key_option
@shared.checkpoint_option
@json_option
def report(
    since: float, until: float, key: str | None, checkpoints: tuple[Path, ...], as_json: bool
) -> None:
    """Answer an auditor: who did what in a period, and whether the log verifies."""
    from portvakt.audit.report import report as compile_report

    if since >= until:
        raise click.UsageError("--from has to be before --to.")
    period = record_time(since), record_time(until)
    anchors = shared.anchors(key, checkpoints)
    with shared.progress_bar() as progress:
        found = compile_report(shared.audit_log(), *period, anchors, progress)
    if as_json:
        click.echo(json.dumps(found))
    else:
        _print_report(found)
    if not found["verified"]:
        raise SystemExit(1)


def _print_report(found: Json) -> None:
    say(f"From {found['from']} until {found['to']}")
    if not found["verified"]:
        say(f"The log DOES NOT VERIFY, so what follows may be false. {found['problem']}")
    else:
        say(f"The log verifies: {count(found['records'], 'record')}.")
        if found["recovered"]:
            say("It was started in place of a damaged log, whose calls are not counted.")
    for name, (title, columns) in _REPORT.items():
        click.echo(f"\n{title}")
        rows = (
            {
                **row,
                "outcomes": _pairs(row.get("outcomes", {})),
                "details": _pairs({key: row[key] for key in row if key not in _NOT_DETAILS}),
            }
            for row in found[name]
        )
        print_rows(rows, columns, False, "None.")


def _pairs(fields: Json) -> str:
    return ", ".join(f"{name} {_text(value)}" for name, value in fields.items() if value != "")


COMMANDS = (list_calls, show, report)
