"""`portvakt policy`."""

import asyncio
import json
import os
from collections import Counter
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from portvakt.cli.call import key_values
from portvakt.cli.options import Duration, agent_option, customer_option, policy_option
from portvakt.cli.output import json_option, print_rows
from portvakt.inert import inert_line
from portvakt_policies.errors import SetupError

if TYPE_CHECKING:
    from portvakt.audit.reading import Filter
    from portvakt.authoring.rehearsal import Verdict

DEFAULT_FILE = "portvakt.toml"
_SHOWN = 50

_policy_argument = click.argument("named", required=False, metavar="[NAME|FILE]")
_policy_too = click.option("--policy", "option", metavar="NAME|FILE", help="As the argument.")
_folder_option = click.option(
    "--folder", "folders", multiple=True, metavar="FOLDER", help="A folder for the file tools."
)
_last_option = click.option(
    "--last", type=Duration(), help="Only calls this recent, such as 30d. The default is all."
)


@click.group()
def policy() -> None:
    """Write, check and test policies."""


def _say(line: str) -> None:
    click.echo(inert_line(line))


def _chosen(named: str | None, option: str | None) -> str:
    if named and option and named != option:
        raise click.UsageError("Name the policy once: as the argument, or with --policy.")
    return named or option or (DEFAULT_FILE if os.path.isfile(DEFAULT_FILE) else "desktop")


@policy.command()
@click.argument("file", default=DEFAULT_FILE, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--extends", "--policy", "base", metavar="NAME|FILE", help="What to build on.")
@_folder_option
@click.option("--database", metavar="URL", help="Draft the customer mapping from its schema.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def init(
    file: Path, base: str | None, folders: tuple[str, ...], database: str | None, force: bool
) -> None:
    """Write a short policy, a JSON Schema for editors, and a first test case."""
    from portvakt.authoring.starting import start_policy

    for written in start_policy(file, base, folders, database, force=force):
        _say(f"Wrote {written}")
    _say(f"Use it with: portvakt serve --policy {file}")


@policy.command()
def schema() -> None:
    """Print the JSON Schema of a policy file."""
    from portvakt.authoring.starting import json_schema

    click.echo(json_schema())


@policy.command()
@click.argument("named", nargs=-1, metavar="[NAME|FILE]...")
@_policy_too
@click.option("--for-wrap", is_flag=True, help="Its rules name the tools of a wrapped server.")
def check(named: tuple[str, ...], option: str | None, for_wrap: bool) -> None:
    """Name the file, key and fix of each fault. No back end is contacted."""
    from portvakt.authoring.checking import checked, remarks

    faults = []
    for reference in [*named, *filter(None, [option])] or [_chosen(None, None)]:
        try:
            loaded, _ = checked(reference, wrapping=for_wrap)
        except SetupError as error:
            faults.append(str(error))
            continue
        _say(f"{loaded.name} is valid.")
        for remark in remarks(loaded.policy, os.environ):
            _say(f"Note: {remark}")
    if faults:
        raise SetupError("\n".join(faults))


@policy.command()
@click.argument("tool")
@click.argument("arguments", nargs=-1, metavar="[KEY=VALUE]...")
@_folder_option
@policy_option
@agent_option
@customer_option
@click.option("--tainted", is_flag=True, help="As if the session had read open content.")
@click.option("--at", type=datetime.fromisoformat, metavar="TIME", help="As if it were then.")
@click.option("--json", "as_json", is_flag=True, help="Print the decision as JSON.")
def explain(
    tool: str,
    arguments: tuple[str, ...],
    folders: tuple[str, ...],
    policy: str,
    agent: str | None,
    customer: str | None,
    tainted: bool,
    at: datetime | None,
    as_json: bool,
) -> None:
    """Show what a new session's call would meet, and why. Nothing is done or recorded."""
    from portvakt.authoring.rehearsal import Trial, rehearsing
    from portvakt.configuration import Options
    from portvakt_policies.loading import load_policy

    moment = at.timestamp() if at else None
    values = key_values(arguments)
    trial = Trial(tool, values, agent, customer, tainted, moment)
    loaded = load_policy(policy)
    if not folders and not loaded.policy.files.folders:
        folders = (".",)

    async def judge() -> "Verdict":
        async with rehearsing(Options(policy, folders), os.environ) as rehearsal:
            verdict = await rehearsal.judge(trial)
            lacks_reason = verdict.decision == "invalid" and verdict.why.startswith("reason:")
            if lacks_reason and "reason" not in values:
                click.echo("A real call needs a `reason` too. No rule reads it.", err=True)
                return await rehearsal.judge(replace(trial, arguments=values | {"reason": "Any."}))
            return verdict

    verdict = asyncio.run(judge())
    if as_json:
        click.echo(json.dumps(asdict(verdict)))
        return
    _say(f"Decision: {verdict.decision}")
    if verdict.summary:
        _say(f"Call:     {verdict.summary}")
    for rule, why in [(it.rule, it.why) for it in verdict.questions] or [
        (verdict.rule, verdict.why)
    ]:
        _say(f"Rule:     {rule} ({loaded.origin(rule) or 'built in'})")
        if why:
            _say(f"          {why}")
    _describe_terms(verdict)


def _describe_terms(verdict: "Verdict") -> None:
    if terms := verdict.terms:
        who = " and also among ".join(", ".join(names) for names in terms.approvers)
        where = (
            "the host, the console or a terminal" if terms.in_host else "the console or a terminal"
        )
        hours = f"{terms.expire_after / 3600:g} h"
        _say(f"Decided:  in {where}, within {hours}{f', by one of {who}' if who else ''}")
    if verdict.staged_for:
        _say(f"It waits {verdict.staged_for:g} s before it runs, and can be cancelled until then.")
    if verdict.undoable:
        _say("It can be undone.")


@policy.command()
@_policy_argument
@_policy_too
@click.option("--cases", metavar="FILE", help="By default, NAME.tests.toml beside NAME.toml.")
@json_option
def test(named: str | None, option: str | None, cases: str | None, as_json: bool) -> None:
    """Run the cases kept beside a policy. Nothing is done or recorded."""
    from portvakt.authoring.cases import find_pair, run_cases

    runs = asyncio.run(run_cases(*find_pair(_chosen(named, option), cases), os.environ))
    for run in runs:
        case, verdict = run
        name = case.name or case.tool
        if as_json:
            row = {"name": name, "passed": run.passed, "expected": case.expect}
            click.echo(json.dumps(row | asdict(verdict)))
        elif run.passed:
            _say(f"ok    {name}")
        else:
            wanted = case.expect + (f" by {case.rule}" if case.rule else "")
            _say(f"FAIL  {name}: expected {wanted}, got {verdict.decision} by {verdict.rule}.")
            if verdict.why:
                _say(f"      {verdict.why}")
    failed = sum(not run.passed for run in runs)
    click.echo(f"{len(runs) - failed} passed, {failed} failed.", err=as_json)
    if failed:
        raise SystemExit(1)


def _filter(agent: str | None, last: float | None) -> "Filter":
    import time

    from portvakt.audit.reading import Filter
    from portvakt.audit.sealing import record_time

    return Filter(agent, since=None if last is None else record_time(max(time.time() - last, 0)))


@policy.command()
@_policy_argument
@_policy_too
@click.option("--of", metavar="NAME|FILE", help="Only the calls that this policy served.")
@agent_option
@_last_option
@_folder_option
@json_option
def replay(
    named: str | None,
    option: str | None,
    of: str | None,
    agent: str | None,
    last: float | None,
    folders: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show the recorded calls on which a policy would have decided otherwise."""
    from portvakt.authoring import history
    from portvakt.authoring import replay as replaying
    from portvakt.authoring.checking import checked
    from portvakt.state import State
    from portvakt_policies.loading import load_policy

    loaded, _ = checked(_chosen(named, option))
    only = load_policy(of).name if of else None
    counts: Counter[str] = Counter()
    shown = []

    async def compare(state: State) -> None:
        calls = history.calls(state.database, _filter(agent, last))
        chosen = (it for it in calls if only is None or (it[1] and it[1].policy == only))
        async for it in replaying.replay(loaded, chosen, folders, os.environ):
            counts[it.finding] += 1
            if it.finding != "same" and as_json:
                click.echo(json.dumps(asdict(it)))
            elif it.finding != "same" and counts[it.finding] <= _SHOWN:
                shown.append(
                    asdict(it) | {"arguments": json.dumps(it.arguments, ensure_ascii=False)[:60]}
                )

    with State() as state:
        asyncio.run(compare(state))
    for finding, title, last_column in (
        ("changed", "Changed:", "rule"),
        ("unsure", "Unsure:", "why"),
    ):
        if rows := [row for row in shown if row["finding"] == finding]:
            click.echo(title)
            print_rows(
                rows, ("call", "agent", "tool", "arguments", "was", "now", last_column), False, ""
            )
            if counts[finding] > _SHOWN:
                click.echo(f"and {counts[finding] - _SHOWN:,} more; --json lists them all.")
    click.echo(
        f"Of {counts.total():,} calls, {counts['changed']:,} would change, {counts['same']:,} "
        f"would not, and for {counts['unsure']:,} the log cannot tell.",
        err=as_json,
    )


@policy.command()
@_policy_argument
@_policy_too
@_last_option
@json_option
def learn(named: str | None, option: str | None, last: float | None, as_json: bool) -> None:
    """Print the smallest policy that covers what a policy's agents really used."""
    from portvakt.authoring import history, learning
    from portvakt.authoring.checking import checked
    from portvakt.state import State

    with State() as state:
        usages = learning.usage_by_policy(history.calls(state.database, _filter(None, last)))
    totals = Counter({name: sum(it.total() for it in use.values()) for name, use in usages.items()})
    busiest = max(totals, key=totals.__getitem__, default="desktop")
    loaded, permissions = checked(_chosen(named, option) if named or option else busiest)
    if loaded.name not in usages:
        raise SetupError(
            f"The log has no call that ran under {loaded.name}. Use it for a while first."
            + (f" It has calls under: {', '.join(usages)}." if usages else "")
        )
    proposals = learning.propose(loaded.policy, usages[loaded.name], permissions)
    if as_json:
        print_rows(map(asdict, proposals), (), True, "")
    else:
        click.echo(learning.as_toml(loaded.name, proposals), nl=False)
    others = ", ".join(name for name in usages if name != loaded.name)
    source = f"From {totals[loaded.name]:,} calls under {loaded.name}."
    click.echo(inert_line(source + (f" Left out: {others}." if others else "")), err=True)
