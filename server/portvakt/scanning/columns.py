"""The password column of a table, such as a browser's or a password manager's export."""

import re
from collections.abc import Iterator

from portvakt.scanning import assignments

_WORD = r"password|passord|l(?:o|ö|Ö)senord|secret|api[_ ]?key"
HINT = rf"\A[^\n]*(?i:{_WORD})"
_SECRET = re.compile(rf"(?i)(?:\w{{1,20}}[_ ])?(?:{_WORD})")
# A heading is no sentence and no line of code.
_HEADING = re.compile(r"(?:\w[\w./-]*+(?: [\w./()-]++){0,3})?")
_MOST_HEADER_BYTES = 4000


def in_columns(data: bytes) -> Iterator[tuple[str, int, int]]:
    """The rule, start and end of each secret cell, if the first line holds only headings."""
    position = data.find(b"\n", 0, _MOST_HEADER_BYTES) + 1
    header = data[:position].decode("utf-8-sig", errors="replace").rstrip("\r\n")
    mark = next((mark for mark in ",;\t" if mark in header), None)
    if mark is None:
        return
    names = [name.strip('"') for name in header.split(mark)]
    rules = {n: assignments.rule_for(it) for n, it in enumerate(names) if _SECRET.fullmatch(it)}
    if not (rules and names[-1] and all(map(_HEADING.fullmatch, names))):
        return
    # Not the csv module, which gives no positions.
    cell = re.compile(rb'(?:"((?:[^"]|"")*+)"|([^%b\r\n]*+))(%b|[\r\n]*+)' % ((mark.encode(),) * 2))
    column = 0
    for found in cell.finditer(data, position):
        start, end = found.span(1 if found[1] is not None else 2)
        if start < end and (rule := rules.get(column)):
            yield rule, start, end
        column = 0 if found[3].startswith((b"\r", b"\n")) else column + bool(found[3])
