"""The log as lines of JSON, for exports, shipped copies and proofs. See docs/audit-format.md."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from portvakt.audit import tree
from portvakt.audit.checkpoints import KeyChain, open_checkpoint
from portvakt.audit.errors import VerificationError
from portvakt.audit.merkle import HASH_BYTES
from portvakt.audit.sealing import HEADER, MAX_BODY_BYTES, SALT_BYTES, compact, leaf
from portvakt.store.database import Transaction
from portvakt_policies.vocabulary import Json

EXPORT = "portvakt-export/1"
COPY = "portvakt-copy/1"
MAX_LINE_BYTES = 8 * MAX_BODY_BYTES

_FIELDS = "".join(f'"{name}":"[^"]*",' for name in HEADER)
_RECORD = re.compile(
    rf'(\{{"v":1,"index":(0|[1-9][0-9]{{0,17}}),{_FIELDS}"seal":"[0-9a-f]{{64}}")'
    rf',"hash":"([0-9a-f]{{64}})"(?:,"salt":"([0-9a-f]{{{2 * SALT_BYTES}}})","body":)?'.encode()
)

Entry = tuple[int, bytes, bytes, bytes | None, bytes | None]
"""A record's index, leaf, stated hashes, salt and body."""


class Heading(NamedTuple):
    format: str
    keys: object
    checkpoint: object

    def open(self) -> tree.Signed:
        chain = KeyChain(self.keys)
        return tree.Signed(chain, open_checkpoint(self.checkpoint, chain.current))


def heading_line(format_name: str, signed: tree.Signed) -> str:
    heading = Heading(format_name, signed.chain.entries, signed.checkpoint.note)
    return compact(heading._asdict()) + "\n"


def parse_heading(line: bytes, format_name: str) -> Heading:
    fields = parse_object(line, Heading._fields, "first line")
    if fields["format"] == COPY != format_name:
        raise VerificationError("This is a shipped copy, which may lack bodies. Add --copy.")
    if fields["format"] != format_name:
        raise VerificationError(f"The format is not {format_name}. A newer Portvakt may read it.")
    return Heading(**fields)


def parse_object(data: bytes, names: tuple[str, ...], what: str) -> Json:
    """Accepts only the one spelling that we write, so no key can be repeated or added."""
    try:
        fields = json.loads(data.decode())
        if isinstance(fields, dict) and tuple(fields) == names and compact(fields).encode() == data:
            return fields
    except (ValueError, RecursionError):
        pass
    raise VerificationError(f"The {what} is not as Portvakt writes it.")


def record_lines(
    transaction: Transaction, start: int, end: int, *, bodies: bool = True
) -> Iterator[str]:
    rows = transaction.stream(
        f"SELECT {tree.LEAF_COLUMNS}, hashes, {'salt, body' if bodies else 'NULL, NULL'} "
        "FROM audit_records LEFT JOIN audit_bodies USING (number) "
        "WHERE number >= ? AND number < ? ORDER BY number",
        (start, end),
    )
    try:
        for row in rows:
            hashes, salt, body = row[9:]
            rest = "" if body is None else f',"salt":"{salt.hex()}","body":{body}'
            yield f'{leaf(row)[:-1]},"hash":"{hashes[:HASH_BYTES].hex()}"{rest}}}\n'
    except (AttributeError, TypeError, UnicodeDecodeError):
        raise VerificationError("A record is malformed. Run `portvakt audit verify`.") from None


def parse_record(line: bytes) -> Entry | None:
    """Cut a line into the bytes that were hashed. None unless every byte has its place."""
    match = _RECORD.match(line)
    if match is None or not line.endswith(b"}"):
        return None
    opening, index, stated, salt = match.groups()
    body = line[match.end() : -1]
    if bool(salt) != bool(body):
        return None
    salt = bytes.fromhex(salt.decode()) if salt else None
    return int(index), opening + b"}", bytes.fromhex(stated.decode()), salt, body or None
