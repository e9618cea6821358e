"""Writing an export, and verifying one or a shipped copy without the database."""

import codecs
from collections import OrderedDict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from portvakt.audit import lines, tree
from portvakt.audit.checkpoints import Checkpoint
from portvakt.audit.errors import VerificationError
from portvakt.audit.files import write_whole
from portvakt.audit.log import AuditLog
from portvakt.audit.shipping import MAX_BATCH_RECORDS
from portvakt.audit.verifying import Anchors, Progress, Verified, check_seal, verify_entries
from portvakt.store.database import Transaction
from portvakt_policies.errors import SetupError


def export(log: AuditLog, path: Path) -> int:
    """Returns how many records were written."""

    def write(transaction: Transaction, signed: tree.Signed) -> int:
        records = lines.record_lines(transaction, 0, signed.checkpoint.size)
        write_whole(path, chain([lines.heading_line(lines.EXPORT, signed)], records))
        return signed.checkpoint.size

    return log.publish(write)


def verify_export(path: Path, anchors: Anchors, progress: Progress | None = None) -> Verified:
    source = _lines(path)
    signed = lines.parse_heading(next(source, b""), lines.EXPORT).open()

    def entries() -> Iterator[lines.Entry]:
        for position, line in enumerate(source):
            entry = lines.parse_record(line)
            if entry is None:
                raise VerificationError(f"Record {position} was changed: its line is malformed.")
            yield entry

    return verify_entries(entries(), signed, anchors, progress)


def verify_copy(path: Path, anchors: Anchors, progress: Progress | None = None) -> Verified:
    """Verify shipped batches, joined in order. After a recovery, the pinned key picks the log."""
    headings = (heading for heading, _ in _batches(path))
    logs: dict[str, list[lines.Heading]] = {}
    for heading in headings:
        found = logs.setdefault(_log_name(heading), [])
        if heading not in found[-1:]:
            found.append(heading)
    if not logs:
        raise VerificationError("This is not a shipped copy. For an export, leave out --copy.")
    if anchors.key is None and len(logs) > 1:
        raise VerificationError(f"The copy holds {len(logs)} logs. Choose one with --key.")
    name = anchors.key.name if anchors.key else next(iter(logs))
    if name not in logs:
        raise VerificationError("The copy holds no log of the given key.")
    signed = logs[name][-1].open()
    earlier: list[Checkpoint] = [
        signed.chain.open_earlier(str(heading.checkpoint))._replace(note="")
        for heading in logs[name][:-1]
    ]
    entries = _each_once(
        entry for heading, entry in _batches(path) if entry and _log_name(heading) == name
    )
    return verify_entries(
        entries, signed, anchors, progress, earlier=earlier, bodies_required=False
    )


def _log_name(heading: lines.Heading) -> str:
    return str(heading.checkpoint).partition("\n")[0]


def _batches(path: Path) -> Iterator[tuple[lines.Heading, lines.Entry | None]]:
    """A line that a crash tore is passed over: if it was never sent again, its index is missed."""
    heading = None
    for line in _lines(path):
        if line.startswith(b'{"format"') and line.endswith(b"}"):
            heading = lines.parse_heading(line, lines.COPY)
            yield heading, None
        elif heading:
            yield heading, lines.parse_record(line)


def _each_once(entries: Iterator[lines.Entry]) -> Iterator[lines.Entry]:
    """A batch may have been sent twice, but must then say the same."""
    recent: OrderedDict[int, tuple[bytes, bytes]] = OrderedDict()
    for entry in entries:
        index, leaf, stated, salt, body = entry
        if index not in recent:
            recent[index] = leaf, stated
            if len(recent) > 2 * MAX_BATCH_RECORDS:
                recent.popitem(last=False)
            yield entry
        elif recent[index] != (leaf, stated):
            raise VerificationError(f"Record {index} was shipped in two versions.")
        elif salt and body:
            check_seal(index, leaf, salt, body)


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            start = file.peek(3)[:3]
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise VerificationError(f"{path} was saved as UTF-16. Save it as UTF-8 again.")
            if start == codecs.BOM_UTF8:
                file.read(3)
            while line := file.readline(lines.MAX_LINE_BYTES):
                if len(line) == lines.MAX_LINE_BYTES:
                    raise VerificationError(f"{path} has a longer line than any record.")
                if line := line.rstrip(b"\r\n"):
                    yield line
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
