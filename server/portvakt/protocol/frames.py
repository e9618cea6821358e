"""JSON-RPC frames, one a line."""

import json
import re
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from portvakt_policies.vocabulary import Json

MAX_FRAME_BYTES = 32 << 20
MAX_FRAME_VALUES = 2_000_000
PARSE_ERROR, INVALID_REQUEST = -32700, -32600
_EDGE = 400
_STRING = rb'(?s)"(?:[^"\\]++|\\.)*+"?'
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w .:/-]{0,100}")\s*'
_PLAIN_MEMBER = rb'\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
_ID_FIRST = re.compile(rb"\s*\{(?:%s,)*\s*%s," % (_PLAIN_MEMBER, _ID))
_ID_LAST = re.compile(rb"[,{]\s*%s(?:,%s)*\}\s*$" % (_ID, _PLAIN_MEMBER))


class BadFrame(NamedTuple):
    id: int | str | None
    code: int
    message: str


class Splitter:
    """Cuts a stream into lines. Of one that is too long, it keeps only the two ends."""

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._too_long = False

    def feed(self, chunk: bytes) -> list[bytes | BadFrame]:
        """An empty chunk is the end of input."""
        *ended, rest = chunk.split(b"\n") if chunk else (b"", b"")
        frames: list[bytes | BadFrame] = []
        for line in ended:
            if self._partial or len(line) > self._limit:
                self._keep(line)
                line = bytes(self._partial)
                self._partial.clear()
            if self._too_long:
                self._too_long = False
                why = f"The request is over {self._limit >> 20} MiB. Send less at a time."
                frames.append(BadFrame(_salvage_id(line), INVALID_REQUEST, why))
            elif line and not line.isspace():
                frames.append(line)
        if rest:
            self._keep(rest)
        return frames

    def _keep(self, piece: bytes) -> None:
        self._partial += piece
        if self._too_long or len(self._partial) > self._limit:
            self._too_long = True
            del self._partial[_EDGE:-_EDGE]


def _is_crowded(line: bytes) -> bool:
    """Parsed, `[]` takes twenty times the room, and the parser cannot be stopped halfway."""

    def values(text: bytes) -> int:
        return sum(map(text.count, (b",", b"[", b"{")))

    if values(line) <= MAX_FRAME_VALUES:
        return False
    bare, strings = re.subn(_STRING, b"", line, count=MAX_FRAME_VALUES)
    return strings == MAX_FRAME_VALUES or values(bare) > MAX_FRAME_VALUES


def parse(line: bytes) -> Json | BadFrame:
    if len(line) > MAX_FRAME_VALUES and _is_crowded(line):
        why = f"The request holds over {MAX_FRAME_VALUES:,} values. Send less at a time."
        return BadFrame(_salvage_id(line), INVALID_REQUEST, why)
    try:
        frame: Any = from_json(line.removeprefix(b"\xef\xbb\xbf"), cache_strings="keys")
    except ValueError as error:
        why = f"The request is not JSON that can be read: {error}. Send one UTF-8 object a line."
        return BadFrame(
            _salvage_id(line), PARSE_ERROR, why.replace("recursion limit", "nesting limit")
        )
    if not isinstance(frame, dict):
        why = "A request is one JSON object. Send the members of a batch one a line."
        return BadFrame(None, INVALID_REQUEST, why)
    return frame


def not_json_rpc(frame: Json) -> BadFrame:
    given = frame.get("id")
    why = 'This is not JSON-RPC 2.0. It needs "jsonrpc": "2.0", a method, and an object as params.'
    return BadFrame(given if type(given) in (int, str) else None, INVALID_REQUEST, why)


def _salvage_id(line: bytes) -> int | str | None:
    """A host waits for ever on an error without its id. Clients put that first or last."""
    found = _ID_FIRST.match(line[:_EDGE]) or _ID_LAST.search(line[-_EDGE:])
    try:
        return json.loads(found[1]) if found else None
    except ValueError:
        return None


def encode(frame: Json) -> bytes:
    try:
        return to_json(frame, inf_nan_mode="null") + b"\n"
    except ValueError:
        # A file name can hold bytes that are not text.
        return json.dumps(frame, ensure_ascii=False).encode(errors="replace") + b"\n"
