"""`portvakt scan`: run the injection scanner on files."""

from typing import BinaryIO

import click

from portvakt.cli.output import json_option, print_rows
from portvakt.scanning.injections import scan as scan_text
from portvakt_policies.text import decode


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.File("rb"))
@json_option
def scan(files: tuple[BinaryIO, ...], as_json: bool) -> None:
    """Look for injections in FILES."""
    rows = []
    for file in files:
        findings = [found._asdict() for found in scan_text(decode(file.read()).text)]
        rows.append({"file": file.name, "suspicious": bool(findings), "findings": findings})
    print_rows(rows, ("file", "suspicious"), as_json, "")
    raise SystemExit(any(row["suspicious"] for row in rows))
