"""`portvakt scan`: run the injection scanner on files."""

import secrets

import click

from portvakt.cli.output import json_option, print_rows
from portvakt.scanning import injections
from portvakt.scanning.masks import Masker
from portvakt_policies.sections.masking import Masking
from portvakt_policies.text import decode
from portvakt_policies.vocabulary import Json

_MOST_BYTES = 64 * 2**20
_EXCERPT = 100


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(True, dir_okay=False, allow_dash=True)
)
@json_option
def scan(files: tuple[str, ...], as_json: bool) -> None:
    """Look for injections in FILES, or in standard input for -.

    Exits with 1 if any file is suspicious.
    """
    masker = Masker(secrets.token_bytes(32), Masking())
    rows = [_row(file, masker) for file in files]
    findings = [{"file": row["file"], **finding} for row in rows for finding in row["findings"]]
    columns = ("file", "line", "rule", "excerpt")
    print_rows(rows if as_json else findings, columns, as_json, "Nothing suspicious.")
    if findings:
        raise SystemExit(1)


def _row(file: str, masker: Masker) -> Json:
    try:
        with click.open_file(file, "rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise click.UsageError(f"Cannot read {file!r}: {error.strerror}.") from error
    if len(data) > _MOST_BYTES:
        raise click.UsageError(f"{file!r} is over {_MOST_BYTES >> 20} MiB. Scan it in parts.")
    text = decode(data).text
    findings = [
        {
            **finding._asdict(),
            "line": text.count("\n", 0, finding.start) + 1,
            "excerpt": _excerpt(text, finding, masker),
        }
        for finding in injections.scan(text)
    ]
    return {"file": file, "suspicious": bool(findings), "findings": findings}


def _excerpt(text: str, finding: injections.Finding, masker: Masker) -> str:
    """Whole lines are masked before any cut, since the output may end up in a build log."""
    start = text.rfind("\n", 0, finding.start) + 1
    end = text.find("\n", finding.end)
    masked = masker.mask(text[start : end if end >= 0 else None])
    skipped = len(masker.mask(text[start : finding.start]))
    return masked[skipped:][:_EXCERPT].strip()
