"""`portvakt approvals`, `approve`, `reject` and `settle`."""

import time
from dataclasses import replace

import click

from portvakt import deployment
from portvakt.actions import action as actions
from portvakt.actions import decisions, grants, views
from portvakt.actions.action import Action, MovedOnError, Stage
from portvakt.actions.decisions import Approver
from portvakt.actions.grants import Reach
from portvakt.cli.options import Duration
from portvakt.cli.output import confirm, json_option, print_rows, timestamp, yes_option
from portvakt.inert import inert_line
from portvakt.sessions import freezes
from portvakt.state import State, os_user
from portvakt.store.database import Transaction
from portvakt_policies.subjects import describe

_PREVIEW_LINES, _PREVIEW_CHARACTERS = 30, 4000
_MISHAPS = 10
_DAY = 24 * 3600
_FOLLOW_SECONDS = 2


def at_the_terminal() -> Approver:
    return Approver(os_user(), "cli")


@click.command()
@click.argument("call", required=False, metavar="[ID]")
@json_option
def approvals(call: str | None, as_json: bool) -> None:
    """List the calls that are held, staged or of unknown outcome, or show one whole."""
    with State() as state:
        if call is None:
            listed = state.read(_waiting)
        else:
            listed = [state.read(lambda transaction: actions.get(transaction, call))]
        if as_json:
            rows = (views.view(action) for action in listed)
            times = (row | {key: timestamp(row[key]) for key in ("created", "due")} for row in rows)
            print_rows(times, (), True, "")
            return
        if not listed:
            click.echo("Nothing is waiting.")
        for action in listed:
            _show(action, whole=call is not None)
        _say_what_keeps(state, [it for it in listed if it.state in (Stage.STAGED, Stage.RUNNING)])
        if call is None and (mishaps := state.read(lambda it: actions.recent_mishaps(it, _DAY))):
            click.echo("\nThese were to run in the last 24 hours, and did not:\n")
            for action in mishaps[-_MISHAPS:]:
                _show(action, whole=False)


def _waiting(transaction: Transaction) -> list[Action]:
    """What needs a person comes first."""
    live = (it for it in actions.unfinished(transaction) if not it.has_expired(transaction.now))
    return sorted(live, key=lambda it: (it.state is not Stage.HELD, it.state is not Stage.UNKNOWN))


def _show(action: Action, *, whole: bool) -> None:
    click.secho(f"{action.id}  {_standing(action)}", bold=True)
    details = action.details
    if whole:
        outcome = f"\nOutcome: {inert_line(details.message)}" if details.message else ""
        text = views.describe(action) + outcome
    elif action.state is Stage.HELD:
        # Only the effect is shortened: nothing may push a warning out of sight.
        start = "\n".join(details.preview[:_PREVIEW_CHARACTERS].split("\n")[:_PREVIEW_LINES])
        text = views.describe(replace(action, details=replace(details, preview=start)))
        if start != details.preview:
            text += f"\n... and more: `portvakt approvals {action.id}` shows it all."
    else:
        text = inert_line(f"{details.summary.rstrip('.') or action.tool}. {details.message}")
    click.echo(text.rstrip(" ") + "\n")


def _standing(action: Action) -> str:
    due = timestamp(action.due)
    if action.has_expired(time.time()):
        return "EXPIRED"
    if action.state is Stage.HELD:
        return f"HELD until {due}: `portvakt approve {action.id}`"
    if action.state is Stage.STAGED:
        kind = "APPROVED" if action.approver else "STAGED"
        return f"{kind}, waiting to run at {due}: `portvakt undo {action.id}` cancels it"
    if action.state is Stage.UNKNOWN:
        return f"UNKNOWN: find out, then `portvakt settle {action.id} --happened|--did-not-happen`"
    return action.state.upper()


def _say_what_keeps(state: State, cleared: list[Action]) -> bool:
    """Name what keeps these from running, and return whether anything does."""
    frozen = state.read(
        lambda t: sorted(it for it in {it.agent for it in cleared} if freezes.is_frozen(t, it))
    )
    lines = [f"The agent {it} is frozen, so it waits for `portvakt unfreeze`." for it in frozen]
    for deployment_id in sorted({action.deployment for action in cleared}):
        if command := deployment.missing_worker(state.database, deployment_id):
            lines.append(
                "No server of this deployment is running, so it waits until one starts. "
                f"Start the host again, or run: {command}"
            )
    for line in lines:
        click.echo(inert_line(line))
    return bool(lines)


@click.command()
@click.argument("call", metavar="ID")
@yes_option
@click.option("--for", "seconds", type=Duration(), help="Also grant such calls for this long.")
@click.option(
    "--calls", type=click.IntRange(1, 10**9), help="Also grant this many more such calls."
)
@click.option("--always", is_flag=True, help="Also grant such calls until revoked.")
@click.option("--folder", help="Widen a grant to a folder above the call's own.")
def approve(
    call: str, yes: bool, seconds: float | None, calls: int | None, always: bool, folder: str | None
) -> None:
    """Let a held call run, once. With a grant, calls like it run too."""
    granting = always or seconds is not None or calls is not None
    if (folder and not granting) or (always and (seconds is not None or calls is not None)):
        raise click.UsageError("A grant is either --always, or --for and/or --calls.")
    reach = Reach(seconds, calls, folder) if granting else None
    with State() as state:
        action = state.read(lambda transaction: actions.get(transaction, call))
        if action.state is Stage.HELD:
            answers = grants.answers_for(action, reach) if reach else []
            scope = ", ".join(dict.fromkeys(describe(subject) for _, subject in answers))
            also = inert_line(f", and {action.tool} {scope}") if reach else ""
            click.echo(views.describe(action))
            confirm(f"Approve it{also}?", yes)

        def decide(transaction: Transaction) -> list[Action]:
            current = actions.get(transaction, call)
            as_shown = action.state is Stage.HELD and action.questions == current.questions
            if current.state is Stage.HELD and not as_shown:
                raise MovedOnError("It has been held anew, for another reason. Look at it again.")
            return decisions.approve(transaction, call, at_the_terminal(), reach)

        approved = state.change(decide)
        others = f", and {len(approved) - 1} more that the grant covers" if approved[1:] else ""
        click.echo(f"Approved {action.id}{others}.")
        if not _say_what_keeps(state, approved[:1]):
            _follow(state, action.id)


def _follow(state: State, action_id: str) -> None:
    """Wait a moment, so that the approver learns if it has lapsed or failed."""
    deadline = time.monotonic() + _FOLLOW_SECONDS
    while action := state.read(lambda transaction: actions.find(transaction, action_id)):
        if action.state is Stage.HELD:
            click.echo("The policy now asks more about it. `portvakt approvals` shows what.")
        elif action.state not in (Stage.STAGED, Stage.RUNNING):
            click.echo(inert_line(f"Outcome: {action.state}. {action.details.message}".strip()))
        elif time.monotonic() > deadline:
            click.echo(inert_line(f"It has not finished yet. {action.details.message}".strip()))
        else:
            time.sleep(0.02)
            continue
        return


@click.command()
@click.argument("call", metavar="ID")
@click.option("--reason", required=True, help="What the agent is told.")
def reject(call: str, reason: str) -> None:
    """Refuse a held call."""
    with State() as state:
        action = state.change(lambda it: decisions.reject(it, call, at_the_terminal(), reason))
    click.echo(f"Rejected {action.id}.")


@click.command()
@click.argument("call", metavar="ID")
@click.option("--happened/--did-not-happen", required=True, default=None)
def settle(call: str, happened: bool) -> None:
    """Record what you found out about a call whose outcome is unknown."""
    with State() as state:
        action = state.change(lambda it: decisions.settle(it, call, at_the_terminal(), happened))
    click.echo(f"Call {action.id} is now {action.state}.")
