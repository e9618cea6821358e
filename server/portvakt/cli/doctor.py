"""`portvakt doctor`."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import click

from portvakt.cli.install import config_option, host_choice
from portvakt.cli.options import agent_option, customer_option, folders_argument
from portvakt.cli.output import json_option
from portvakt.hosts.doctor import Doctor, Finding
from portvakt.hosts.entries import Settings
from portvakt.hosts.known import HOSTS, Machine
from portvakt.inert import inert_line


@click.command()
@folders_argument
@click.option("--host", type=host_choice, help="Only this host.")
@config_option
@click.option("--policy", metavar="NAME|FILE", help="Check this set-up instead of the hosts'.")
@agent_option
@customer_option
@click.option("--timeout", default=30.0, metavar="SECONDS", help="How long a start may take.")
@json_option
def doctor(
    folders: tuple[str, ...],
    host: str | None,
    config: Path | None,
    policy: str | None,
    agent: str | None,
    customer: str | None,
    timeout: float,
    as_json: bool,
) -> None:
    """Start Portvakt as each host would, check all that it needs, and name each fix."""
    if len(folders) == 1 and folders[0].lower() in HOSTS and not os.path.isdir(folders[0]):
        host, folders = folders[0].lower(), ()
    if config and not host:
        raise click.UsageError("--config goes with --host.")
    examiner = Doctor(Machine(), timeout)
    settings = Settings(folders, policy, agent, customer)
    findings = (
        examiner.of_settings(settings)
        if settings != Settings()
        else _of_hosts(examiner, host, config)
    )
    faults, where = 0, ""
    for it in findings:
        faults += it.status == "fault"
        if as_json:
            click.echo(json.dumps(it._asdict()))
            continue
        if it.where != where:
            click.echo(inert_line(where := it.where))
        status = it.status.upper() if it.status == "fault" else it.status
        click.echo(inert_line(f"  {status:<5}  {it.check:<9}  {it.message}"))
    click.echo(f"{faults or 'No'} fault{'s' * (faults != 1)}.", err=as_json)
    if faults:
        raise SystemExit(1)


def _of_hosts(examiner: Doctor, only: str | None, config: Path | None) -> Iterator[Finding]:
    for host in [HOSTS[only]] if only else HOSTS.values():
        path = config or host.user_file(examiner.machine)
        yield from examiner.of_file(host, path, os.getcwd() if config else None)
        # A project's file may come from a stranger, and checking it runs its commands.
        local = Path(host.project_file or path)
        if not config and os.path.isfile(local) and local.resolve() != path.resolve():
            how = f"portvakt doctor --host {host.name} --config {local}"
            yield Finding("note", "host", f"If you trust {local}, run: {how}", host.title)
    if not examiner.found_entries:
        why = f"No entry for Portvakt was found. Run: portvakt install {only or 'HOST'} FOLDER"
        yield Finding(
            "fault" if only else "note", "host", why, HOSTS[only].title if only else "Hosts"
        )
        yield from examiner.of_settings(Settings())
