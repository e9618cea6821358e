"""`portvakt install` and `portvakt uninstall`."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from portvakt.cli.options import agent_option, customer_option, folders_argument
from portvakt.hosts import installing
from portvakt.hosts.config_file import ConfigFile
from portvakt.hosts.entries import NAME, Settings
from portvakt.hosts.known import HOSTS, Host, Machine
from portvakt.inert import inert, inert_line

CommandT = TypeVar("CommandT", bound=Callable[..., Any])
host_choice = click.Choice(list(HOSTS), case_sensitive=False)
config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The host's file, if it is not in the usual place.",
)


def _file_options(command: CommandT) -> CommandT:
    for option in (
        click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing."),
        config_option,
        click.option("--project", is_flag=True, help="Use this folder's file, not the user's."),
        click.argument("host", type=host_choice, metavar="HOST"),
    ):
        command = option(command)
    return command


def _open(host: Host, project: bool, config: Path | None) -> ConfigFile:
    if config is None and project:
        if host.project_file is None:
            raise click.UsageError(f"{host.title} has no project files. Leave out --project.")
        config = Path(host.project_file)
    return ConfigFile(host, config.expanduser().absolute() if config else host.user_file(Machine()))


@click.command(epilog=f"HOST is one of: {', '.join(HOSTS)}.")
@_file_options
@folders_argument
@click.option(
    "--policy", metavar="NAME|FILE", help="desktop (the default), another preset, or a file."
)
@agent_option
@customer_option
@click.option("--contact", metavar="EMAIL", help="Sent to MET Norway, whose terms ask for one.")
@click.option(
    "--env",
    "variables",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Set a variable in the entry, or copy it from this shell.",
)
@click.option("--name", default=NAME, help="The entry's name, for a second set-up.")
@click.option("--wrap-existing", is_flag=True, help="Guard the host's other servers too.")
def install(
    host: str,
    project: bool,
    config: Path | None,
    dry_run: bool,
    folders: tuple[str, ...],
    policy: str | None,
    agent: str | None,
    customer: str | None,
    contact: str | None,
    variables: tuple[str, ...],
    name: str,
    wrap_existing: bool,
) -> None:
    """Add Portvakt to a host, with the FOLDERs for its file tools. Run it again to change that."""
    file = _open(HOSTS[host], project, config)
    installation = installing.Installation(file, name, Settings(folders, policy, agent, customer))
    installation.variables |= dict(map(_variable, variables))
    if contact is None and installation.lacks_contact:
        contact = os.environ.get(installing.CONTACT) or (None if dry_run else _ask_for_contact())
    if contact:
        installation.variables[installing.CONTACT] = contact.strip()
    notes = list(installation.add(os.environ))
    if wrap_existing:
        notes += installation.wrap_others(os.environ)
    elif others := installing.unguarded(file):
        notes.append(f"Not guarded: {', '.join(others)}. Add --wrap-existing to guard them too.")
    written = _finish(file, [*notes, *file.oddities()], dry_run)
    click.echo(f"\n{file.host.title}'s own tools go round Portvakt: {file.host.bypasses}")
    if written:
        click.echo(f"\nQuit {file.host.title} and start it again. `portvakt doctor` checks it all.")


def _variable(given: str) -> tuple[str, str]:
    name, has_value, value = given.partition("=")
    if not name or not (has_value or name in os.environ):
        raise click.UsageError(f"--env: {name!r} is not set in this shell. Write NAME=VALUE.")
    return name, value if has_value else os.environ[name]


def _ask_for_contact() -> str | None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return None
    question = "Your e-mail address or web site, to send with weather requests (Enter skips it)"
    return str(click.prompt(question, default="", show_default=False))


@click.command(epilog=f"HOST is one of: {', '.join(HOSTS)}.")
@_file_options
@click.option("--name", help="Only this entry.")
@click.option("--wrapped-only", is_flag=True, help="Only unwrap the host's other servers.")
def uninstall(
    host: str,
    project: bool,
    config: Path | None,
    dry_run: bool,
    name: str | None,
    wrapped_only: bool,
) -> None:
    """Take Portvakt out of a host, and unwrap its other servers. The log and keys stay."""
    file = _open(HOSTS[host], project, config)
    if notes := list(installing.remove(file, name, keep_own=wrapped_only)):
        _finish(file, notes, dry_run)
    else:
        click.echo(inert_line(f"There is nothing to take out of {file.path}."))


def _finish(file: ConfigFile, notes: Iterable[str], dry_run: bool) -> bool:
    """Returns whether the file was written."""
    if not file.is_changed:
        click.echo(inert_line(f"{file.path} needs no change."))
    elif dry_run:
        click.echo(inert(file.diff()))
        click.echo("\nThis is a dry run, so nothing was written.")
    else:
        backup = file.save()
        click.echo(inert_line(f"Wrote {file.path}"))
        if backup:
            click.echo(inert_line(f"Its backup is {backup}"))
    for note in notes:
        click.echo(inert_line(note))
    return file.is_changed and not dry_run
