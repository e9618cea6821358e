"""One call's records, provable with the public key alone (c2sp.org/tlog-proof).

The proof is of the call's first record. Its `extra` holds that record, the log's keys, and the
call's later records, each with its own path to the same checkpoint.
"""

import re
from pathlib import Path
from typing import NamedTuple

from portvakt.audit import lines, merkle, tree
from portvakt.audit.errors import VerificationError
from portvakt.audit.log import AuditLog
from portvakt.audit.notes import PublicKey, from_base64, from_decimal, to_base64
from portvakt.audit.reading import record_numbers
from portvakt.audit.sealing import compact, read_body
from portvakt.audit.verifying import check_seal
from portvakt.store.database import Transaction
from portvakt_policies.errors import SetupError
from portvakt_policies.text import decode
from portvakt_policies.vocabulary import Json

MAGIC = "c2sp.org/tlog-proof@v1"
FORMAT = "portvakt-proof/1"
MAX_PROOF_BYTES = 2**25
_PROOF = re.compile(
    re.escape(MAGIC) + r"\nextra (\S+)\nindex (\S+)\n((?:\S+\n){0,64})\n(.+)", re.DOTALL
)
_EXTRA = ("format", "keys", "records", "later_paths")


class Proven(NamedTuple):
    key: PublicKey
    records: list[Json]


def prove(log: AuditLog, call: str) -> str:
    def write(transaction: Transaction, signed: tree.Signed) -> str:
        numbers = record_numbers(transaction, call)
        paths = [
            "".join(
                f"{to_base64(node)}\n" for node in tree.prove(transaction, n, signed.checkpoint)
            )
            for n in numbers
        ]
        records = [line[:-1] for n in numbers for line in lines.record_lines(transaction, n, n + 1)]
        values = (FORMAT, signed.chain.entries, records, paths[1:])
        extra = to_base64(compact(dict(zip(_EXTRA, values, strict=True))).encode())
        return f"{MAGIC}\nextra {extra}\nindex {numbers[0]}\n{paths[0]}\n{signed.checkpoint.note}"

    proof = log.publish(write)
    verify_proof(proof, None)
    return proof


def verify_proof(text: str, pinned: PublicKey | None) -> Proven:
    match = _PROOF.fullmatch(text)
    if match is None:
        raise VerificationError(f"The proof is not laid out as {MAGIC} with an extra line.")
    extra = lines.parse_object(from_base64(match[1], "proof's extra"), _EXTRA, "proof's extra")
    if extra["format"] != FORMAT:
        raise VerificationError(f"The proof's format is not {FORMAT}.")
    chain, head = lines.Heading(FORMAT, extra["keys"], match[4]).open()
    if pinned:
        chain.require(pinned)
    records, paths = _texts(extra["records"]), [match[3], *_texts(extra["later_paths"])]
    if len(records) != len(paths):
        raise VerificationError("The proof needs one path for each record.")

    proven = []
    for line, path in zip(records, paths, strict=True):
        entry = lines.parse_record(line.encode())
        if entry is None:
            raise VerificationError("A record in the proof is malformed.")
        index, leaf, stated, salt, body = entry
        if stated != merkle.leaf_hash(leaf):
            raise VerificationError(f"Record {index} was changed.")
        nodes = [from_base64(node, "proof's hash") for node in path.split("\n")[:-1]]
        merkle.check_inclusion(index, head.size, stated, nodes, head.root)
        if salt and body:
            check_seal(index, leaf, salt, body)
        try:
            proven.append(read_body(line))
        except ValueError:
            raise VerificationError(f"Record {index} is not JSON.") from None
    indexes = [record["index"] for record in proven]
    if indexes[0] != from_decimal(match[2], "proof's index") or indexes != sorted(set(indexes)):
        raise VerificationError("The proof's index is not its first record's, or they are moved.")
    if len({record["call"] for record in proven}) != 1:
        raise VerificationError("The proof's records are not of one call.")
    return Proven(chain.current, proven)


def _texts(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise VerificationError("The proof's records and paths are not lists of text.")
    return value


def is_proof(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            return MAGIC.partition("@")[0] in decode(file.read(2 * len(MAGIC))).text
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
