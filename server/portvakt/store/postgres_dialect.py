"""Our SQL and Python's values, as PostgreSQL reads and writes them."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

_UNKNOWN, _BOOL, _BYTEA, _INT8, _INT2, _INT4, _FLOAT8, _NUMERIC = 0, 16, 17, 20, 21, 23, 701, 1700
_TOKENS = re.compile(r"""--[^\n]*|'[^']*'|"[^"]*"|\?""")
_IN_A_TABLE = {
    "INTEGER": "BIGINT",
    "WITHOUT ROWID": "",
    # Sorted and case-folded as in SQLite, whatever the server's locale.
    "TEXT": 'TEXT COLLATE "C"',
}
_TABLE_WORDS = re.compile(rf"\b(?:{'|'.join(_IN_A_TABLE)})\b")

# TEXT holds neither NUL nor half a surrogate pair. They are stored as the noncharacter U+FFFF
# and four hex digits, so that different strings stay different.
_UNSTORABLE = re.compile("[\0\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff(0000|d[89a-f][0-9a-f]{2}|ffff)")


@lru_cache(maxsize=512)
def translate(sql: str) -> bytes:
    numbers = itertools.count(1)

    def token(found: re.Match[str]) -> str:
        if found[0] == "?":
            return f"${next(numbers)}"
        return "" if found[0].startswith("--") else found[0]

    sql = _TOKENS.sub(token, sql).strip()
    if sql.startswith(("CREATE TABLE", "ALTER TABLE")):
        sql = _TABLE_WORDS.sub(lambda found: _IN_A_TABLE[found[0]], sql)
    return sql.encode()


def dump(parameters: Sequence[Any]) -> tuple[tuple[int, ...], list[bytes | None]]:
    """Each parameter's type and value. Only bytes are in the binary format."""
    types: list[int] = []
    values: list[bytes | None] = []
    for value in parameters:
        if isinstance(value, str):
            if not value.isascii() or "\0" in value:
                value = _UNSTORABLE.sub(lambda found: f"\uffff{ord(found[0]):04x}", value)
            kind, data = _UNKNOWN, value.encode()
        elif isinstance(value, int):
            kind, data = _INT8, b"%d" % value
        elif isinstance(value, float):
            kind, data = _FLOAT8, b"%r" % value
        elif value is None:
            kind, data = _UNKNOWN, None
        else:
            kind, data = _BYTEA, bytes(memoryview(value))
        types.append(kind)
        values.append(data)
    return tuple(types), values


@lru_cache(maxsize=512)
def formats(types: tuple[int, ...]) -> list[int]:
    return [int(kind == _BYTEA) for kind in types]


def _text(data: bytes) -> str:
    text = data.decode()
    if "\uffff" in text:
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)
    return text


_LOADERS: dict[int, Callable[[bytes], Any]] = {
    _BOOL: lambda data: int(data == b"t"),
    _BYTEA: lambda data: bytes.fromhex(data[2:].decode()),
    _INT2: int,
    _INT4: int,
    _INT8: int,
    _FLOAT8: float,
    _NUMERIC: lambda data: float(data) if b"." in data else int(data),
}


def loader(kind: int) -> Callable[[bytes], Any]:
    """Reads a column's text as the value that SQLite would give."""
    return _LOADERS.get(kind, _text)
