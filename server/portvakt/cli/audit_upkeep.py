"""`portvakt audit erase`, `rotate`, `recover` and `ship`."""

import sys

import click

from portvakt.audit.sealing import record_time
from portvakt.cli import audit_options as shared
from portvakt.cli.audit_options import Moment, count, say
from portvakt.cli.output import confirm, yes_option
from portvakt.home import Home
from portvakt.inert import inert_line


@click.command()
@click.option("--customer", metavar="ID", help="Every call that tells of this customer.")
@click.option("--before", type=Moment(), help="Every call before this date, in UTC.")
@yes_option
def erase(customer: str | None, before: float | None, yes: bool) -> None:
    """Remove personal data from the log, approvals, outbox and snapshots, for good."""
    from portvakt.audit import erasing

    if (customer is None) == (before is None) or customer == "":
        raise click.UsageError("Give either --customer ID or --before DATE.")
    what = f"about customer {customer}" if before is None else f"from before {record_time(before)}"
    # A scheduled job that names what to erase has said enough.
    confirm(inert_line(f"Erase everything {what}?"), yes or not sys.stdin.isatty())
    log = shared.audit_log()
    erased = erasing.erase(log, customer=customer, before=before)
    say(f"Erased the contents of {count(erased, 'record')} {what}.")
    if before is not None and log.database.read(
        lambda it: it.row("SELECT 1 FROM actions WHERE finished IS NULL AND created < ?", (before,))
    ):
        say("Calls that still wait were kept. `portvakt approvals` lists them, to cancel.")
    if (evidence := log.home.root / "evidence").exists():
        say(f"The damaged logs in {evidence} were not touched.")


@click.command()
def rotate() -> None:
    """Sign with a new key from now on. Old records still verify from the first key."""
    click.echo(shared.audit_log().rotate())


@click.command()
@yes_option
def recover(yes: bool) -> None:
    """Keep a damaged log as evidence, and start a new one. Stop the servers first."""
    from portvakt.audit import recovery

    confirm("Start a new log, if this one is damaged?", yes or not sys.stdin.isatty())
    recovered = recovery.recover(Home.find())
    if recovered is None:
        say("The log verifies, so nothing was changed.")
        return
    say(
        f"The log was damaged. {recovered.problem}",
        f"The evidence is in {recovered.evidence}.",
        "A new log has begun, and its first record refers to the old one.",
        "Give `portvakt audit key` to those who verify it, and restart the servers.",
    )
    if not recovered.state_kept:
        say("Tokens, grants, freezes, budgets and waiting calls were in that file, and start anew.")


@click.command()
@click.option("--policy", required=True, metavar="NAME|FILE", help="Its [audit] table says where.")
def ship(policy: str) -> None:
    """Send what is new to the append-only file and to S3. Servers also do this."""
    from portvakt.audit import shipping
    from portvakt_policies.loading import load_policy

    settings = load_policy(policy).policy.audit
    if not settings.ships:
        raise click.ClickException("The policy's [audit] table names no `file` and no `s3`.")
    sent = shipping.ship(shared.audit_log(), settings)
    if not sent:
        raise click.ClickException("Another process is shipping now. Try again in a moment.")
    say(*(f"Shipped {count(number, 'record')} to {name}." for name, number in sent.items()))


COMMANDS = (erase, rotate, recover, ship)
