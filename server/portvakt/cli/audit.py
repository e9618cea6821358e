"""`portvakt audit`. Each command imports what it needs, so that `list` starts quickly."""

import click

from portvakt.cli import audit_evidence, audit_reading, audit_upkeep


@click.group(commands=[*audit_reading.COMMANDS, *audit_evidence.COMMANDS, *audit_upkeep.COMMANDS])
def audit() -> None:
    """Read, verify and manage the signed log."""
