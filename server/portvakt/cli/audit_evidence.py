"""`portvakt audit key`, `checkpoint`, `export`, `prove` and `verify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from portvakt.audit.sealing import HEADER
from portvakt.cli import audit_options as shared
from portvakt.cli.audit_options import count, say
from portvakt.cli.audit_reading import print_fields

if TYPE_CHECKING:
    from portvakt.audit.verifying import Anchors, Verified

_UNPINNED = (
    "Trusted the key that the file itself names: {key}. Anyone can sign a file, so get the "
    "log's key from its owner and pass it with --key."
)


def _print_exactly(text: str) -> None:
    # As bytes, since Windows would change the line ends, and they are signed.
    click.echo(text.encode(), nl=False)


@click.command()
@click.option("--first", is_flag=True, help="The log's first key, from before any rotation.")
def key(first: bool) -> None:
    """Print the public key, to give to those who will verify."""
    chain = shared.audit_log().publish(lambda _, signed: signed.chain)
    click.echo(chain.keys[0] if first else chain.current)


@click.command()
@click.argument("file", type=shared.new_file, required=False)
def checkpoint(file: Path | None) -> None:
    """Print or write the newest checkpoint. Kept elsewhere, it exposes any later rollback."""
    from portvakt.audit.files import write_whole

    note = shared.audit_log().publish(lambda _, signed: signed.checkpoint.note)
    if file is None:
        _print_exactly(note)
    else:
        shared.check_target(file)
        write_whole(file, [note])


@click.command()
@click.argument("file", type=shared.new_file)
def export(file: Path) -> None:
    """Write the whole log, a record a line, to a file that verifies by itself."""
    from portvakt.audit import exports

    shared.check_target(file)
    say(f"Wrote {count(exports.export(shared.audit_log(), file), 'record')} to {file}.")


@click.command()
@click.argument("call")
@click.argument("file", type=shared.new_file, required=False)
@click.option("--output", "-o", type=shared.new_file, help="The same as FILE.")
def prove(call: str, file: Path | None, output: Path | None) -> None:
    """Write a proof of one call that shows no other.

    Without FILE it goes to CALL.tlog-proof, or to standard output if that is redirected.
    """
    from portvakt.audit import proofs
    from portvakt.audit.files import write_whole

    proof = proofs.prove(shared.audit_log(), call)
    target = file or output or (Path(f"{call}.tlog-proof") if sys.stdout.isatty() else None)
    if target is None:
        _print_exactly(proof)
        return
    shared.check_target(target)
    write_whole(target, [proof])
    say(f"Wrote {target}. It holds the call's arguments.")


@click.command()
@click.argument("file", type=shared.existing_file, required=False)
@shared.checkpoint_option
@shared.key_option
@click.option("--copy", is_flag=True, help="FILE is a shipped copy, which may lack bodies.")
def verify(file: Path | None, checkpoints: tuple[Path, ...], key: str | None, copy: bool) -> None:
    """Check the log, or an export, a proof or a shipped copy. Names the first bad record."""
    from portvakt.audit import exports, proofs
    from portvakt.audit.inspection import verify_log

    if copy and file is None:
        raise click.UsageError("--copy needs the FILE that was shipped.")
    anchors = shared.anchors(key, checkpoints)
    if file and proofs.is_proof(file):
        _verify_proof(file, anchors)
        return
    with shared.progress_bar() as progress:
        if file is None:
            verified = verify_log(shared.audit_log(), anchors, progress)
        else:
            check = exports.verify_copy if copy else exports.verify_export
            verified = check(file, anchors, progress)
    if verified.key is None:
        say("The log is empty: nothing has been recorded here.")
        return
    bare = f", {verified.without_body:,} {'without a body' if copy else 'erased'}"
    say(f"Verified {count(verified.records, 'record')}{bare if verified.without_body else ''}.")
    _say_what_was_trusted(verified, anchors, local=file is None)


def _say_what_was_trusted(verified: "Verified", anchors: "Anchors", local: bool) -> None:
    if anchors.key:
        say(f"Trusted the given key: {anchors.key}.")
    elif local:
        say(f"Trusted this installation's own key: {verified.key}. Pin one with --key.")
    elif anchors.checkpoints:
        say(f"Trusted the key that signed the given checkpoint. The newest key is {verified.key}.")
    else:
        say(_UNPINNED.format(key=verified.key))
    if verified.checkpoints:
        say(f"It extends a checkpoint of {count(max(verified.checkpoints), 'record')}, kept apart.")
    else:
        say("An older copy would verify too. To rule that out, pass a --checkpoint.")
    if verified.recovered:
        say("This log was started in place of a damaged one. Record 0 says why.")


def _verify_proof(file: Path, anchors: "Anchors") -> None:
    from portvakt.audit import proofs
    from portvakt.audit.files import read_saved

    if anchors.checkpoints:
        raise click.UsageError("A proof carries its own checkpoint. Leave out --checkpoint.")
    proven = proofs.verify_proof(read_saved(file, proofs.MAX_PROOF_BYTES), anchors.key)
    say(f"Verified {count(len(proven.records), 'record')} of one call.")
    say(
        f"Trusted the given key: {anchors.key}."
        if anchors.key
        else _UNPINNED.format(key=proven.key)
    )
    for record in proven.records:
        click.echo()
        print_fields({name: record[name] for name in ("index", *HEADER)})
        print_fields(record.get("body", {"body": "(erased, or left out)"}))


COMMANDS = (key, checkpoint, export, prove, verify)
