"""`portvakt approvals`, `approve`, `reject` and `settle`."""

import time

import click

from portvakt import deployment
from portvakt.actions import action as actions
from portvakt.actions import decisions, views
from portvakt.actions.action import Action, Stage
from portvakt.actions.decisions import Approver
from portvakt.actions.grants import Reach
from portvakt.cli.options import Duration
from portvakt.cli.output import confirm, json_option, print_rows, timestamp, yes_option
from portvakt.inert import inert_line
from portvakt.state import State, os_user
from portvakt.store.locks import Locks

_PREVIEW_LINES = 40


def at_the_terminal() -> Approver:
    return Approver(os_user(), "cli")


@click.command()
@click.argument("call", required=False, metavar="[ID]")
@json_option
def approvals(call: str | None, as_json: bool) -> None:
    """List the calls that are held, staged or of unknown outcome, or show one whole."""
    with State() as state:
        if call is None:
            waiting = state.read(actions.unfinished)
        else:
            waiting = [state.read(lambda transaction: actions.get(transaction, call))]
        if as_json:
            rows = (views.view(action) for action in waiting)
            times = (row | {key: timestamp(row[key]) for key in ("created", "due")} for row in rows)
            print_rows(times, (), True, "")
            return
        if not waiting:
            click.echo("Nothing is waiting.")
        for action in waiting:
            _show(action, whole=call is not None)
        for deployment_id in {it.deployment for it in waiting if it.state is Stage.STAGED}:
            _warn_if_idle(state, deployment_id)


def _show(action: Action, *, whole: bool) -> None:
    click.secho(f"{action.id}  {_standing(action)}", bold=True)
    if action.state is not Stage.HELD and not whole:
        lines = [inert_line(f"{action.details.summary} {action.details.message}")]
    else:
        lines = views.describe(action).split("\n")
    if not whole and len(lines) > _PREVIEW_LINES:
        lines[_PREVIEW_LINES:] = [f"... and more: `portvakt approvals {action.id}` shows it all."]
    click.echo("\n".join(lines) + "\n")


def _standing(action: Action) -> str:
    due = timestamp(action.due)
    if action.state is Stage.HELD:
        expired = (action.due or 0) <= time.time()
        return "EXPIRED" if expired else f"HELD until {due}: `portvakt approve {action.id}`"
    if action.state is Stage.STAGED:
        kind = "APPROVED" if action.approver else "STAGED"
        return f"{kind}, waiting to run at {due}: `portvakt undo {action.id}` cancels it"
    if action.state is Stage.UNKNOWN:
        return f"UNKNOWN: find out, then `portvakt settle {action.id} --happened|--did-not-happen`"
    return action.state.upper()


def _warn_if_idle(state: State, deployment_id: str) -> None:
    processes = state.read(lambda transaction: deployment.processes_of(transaction, deployment_id))
    if not any(deployment.is_alive(Locks(state.database), process) for process in processes):
        stored = state.read(lambda transaction: deployment.stored(transaction, deployment_id))
        click.echo(
            "No server of this deployment is running, so it waits until one starts. "
            f"Start the host again, or run: {inert_line(stored.worker_command())}"
        )


@click.command()
@click.argument("call", metavar="ID")
@yes_option
@click.option("--for", "seconds", type=Duration(), help="Also grant such calls for this long.")
@click.option("--calls", type=click.IntRange(1, 10**9), help="Also grant this many such calls.")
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
            click.echo(views.describe(action))
            scope = f"in {folder}" if folder else views.grant_scope(action)
            confirm(f"Approve it, and {action.tool} {scope}?" if reach else "Approve it?", yes)
        approved = state.change(lambda it: decisions.approve(it, call, at_the_terminal(), reach))
        others = f", and {len(approved) - 1} more that the grant covers" if approved[1:] else ""
        click.echo(f"Approved {action.id}{others}.")
        _warn_if_idle(state, action.deployment)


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
