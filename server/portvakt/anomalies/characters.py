"""Control, invisible and encoded runs in a call's arguments.

Joiners, selectors and direction marks are everyday parts of emoji, Persian, Thai and Hebrew, so
they count only where no script needs them.
"""

import binascii
import functools
import re
import string
from typing import Any

from portvakt_policies.vocabulary import Json

ENCODED = "encoded"
_SHORTEST_RUN = 48
_LONGEST_HASH = 128
"""SHA-512 in hex."""
_RUNS_INSPECTED = 200

_ZERO_WIDTH = r"\x{34f}\x{115f}\x{1160}\x{180e}\x{200b}-\x{200d}\x{2060}-\x{2064}\x{3164}\x{ffa0}"
_BOM = r"\x{feff}"
_SELECTOR = r"\x{fe00}-\x{fe0f}\x{e0100}-\x{e01ef}"
_DIRECTION = r"\x{61c}\x{200e}\x{200f}\x{202a}-\x{202c}\x{2066}-\x{2069}"
_LATIN = r"\x00-\xac\xae-\x{24f}"
_PATTERNS = {
    "control": r"[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f]",
    "invisible": "|".join(
        [
            # Direction overrides, annotations and tags.
            r"[\x{202d}\x{202e}\x{206a}-\x{206f}\x{fff9}-\x{fffb}\x{e0000}-\x{e007f}]",
            rf"[{_ZERO_WIDTH}{_BOM}{_SELECTOR}]{{3}}",
            rf"[{_ZERO_WIDTH}{_BOM}{_SELECTOR}{_DIRECTION}\xad]{{6}}",
            rf"[{_SELECTOR}]{{2}}|[A-Za-z][{_SELECTOR}]",
            rf"[{_LATIN}][{_ZERO_WIDTH}]+[{_LATIN}]",
            rf"[ -~]{_BOM}|[A-Za-z][{_DIRECTION}]+[A-Za-z]",
        ]
    ),
    # Escapes for plain ASCII, which needs none. A Japanese address is all escapes, of other bytes.
    ENCODED: r"(?:(?:%|\\x|\\u00|&#x)[2-7][0-9A-Fa-f];?){16}|(?:&#(?:[3-9]|1[0-2])\d;){16}",
}
_PLAIN = bytes(set(string.printable.encode()) - set(b"%\\#"))
# England, Scotland and Wales: the only emoji that are spelt with tag characters.
_FLAGS = [
    ("\U0001f3f4" + "".join(chr(0xE0000 + ord(c)) for c in f"gb{code}\x7f")).encode()
    for code in ("eng", "sct", "wls")
]

_UPPER, _LOWER = string.ascii_uppercase.encode(), string.ascii_lowercase.encode()
_DIGITS = string.digits.encode()
_ALPHABET = _UPPER + _LOWER + _DIGITS + b"+/-_"
_IN_ALPHABET = bytes(byte in _ALPHABET for byte in range(256))
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_SHORT_RUN, _LONG_RUN = b"\1" * _SHORTEST_RUN, b"\1" * (_LONGEST_HASH + 1)
_SAMPLE = 1024
_WRAPPED = re.compile(rb"[\w+/-]+(?:\r?\n[\w+/-]{60,})*")
_HEX = re.compile(rb"[0-9a-fA-F]{%d,}" % _SHORTEST_RUN)


def flatten(arguments: Json) -> tuple[str, int]:
    """All names and strings in the arguments, each on its own line, and their total length."""
    texts = [""]
    others = 0
    pending: list[Any] = [arguments]
    for container in pending:
        if isinstance(container, dict):
            texts += container
            container = container.values()
        for value in container:
            if isinstance(value, str):
                texts.append(value)
            elif isinstance(value, (dict, list, tuple)):
                pending.append(value)
            else:
                others += 1
    texts.append("")
    text = "\n".join(texts)
    return text, len(text) - len(texts) + 1 + others


def odd_run(text: str) -> Json | None:
    """Evidence of an odd run, if there is one. It never holds readable text."""
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        return {"kind": "control", "code_points": _code_points(text[error.start])}
    if (not text.isascii() or data.translate(None, _PLAIN)) and _compiled("").search(data):
        for flag in _FLAGS:
            data = data.replace(flag, flag[:4])
        for kind in _PATTERNS:
            if found := _compiled(kind).search(data):
                if kind == ENCODED:
                    return {"kind": kind, "encoding": "escapes"}
                return {"kind": kind, "code_points": _code_points(found[0].decode())}
    return _encoded_run(data) if len(data) >= _SHORTEST_RUN else None


@functools.cache
def _compiled(kind: str) -> Any:
    """The pattern of one kind, or with no kind, of all."""
    import re2

    return re2.compile((_PATTERNS[kind] if kind else "|".join(_PATTERNS.values())).encode())


def _code_points(run: str) -> list[str]:
    hidden = sorted({ord(c) for c in run if c > "\u024f" or not (c.isprintable() or c in "\t\n\r")})
    return [f"U+{point:04X}" for point in hidden[:8]]


def _encoded_run(data: bytes) -> Json | None:
    marks = data.translate(_IN_ALPHABET)
    end = 0
    # A list of hashes or paths has thousands of short runs, so past some we look for long ones.
    for wanted in (_SHORT_RUN, _LONG_RUN):
        for _ in range(_RUNS_INSPECTED):
            start = marks.find(wanted, end)
            if start < 0:
                return None
            end = marks.find(0, start) % (len(marks) + 1)
            sample = max(start, end - _SAMPLE)
            run = _WRAPPED.match(data, sample, sample + _SAMPLE)
            if run and (encoding := _encoding(run[0])):
                length = max(end, run.end()) - start
                return {"kind": ENCODED, "encoding": encoding, "length": length}
    return None


def _encoding(run: bytes) -> str | None:
    """A run is encoded if it decodes to text, or looks random and is longer than any hash."""
    if hexadecimal := _HEX.search(run):
        digits = hexadecimal[0]
        if len(digits) > _LONGEST_HASH and len(set(digits)) > 10:
            return "hex"
        pairs = digits[len(digits) % 2 :]
        if len(set(digits)) > 4 and _is_text(binascii.a2b_hex(pairs)):
            return "hex"
        return None
    tail = run[-_SHORTEST_RUN:].translate(_URL_SAFE, b"\r\n")
    for alignment in range(4):
        if _is_text(binascii.a2b_base64(tail[alignment : alignment + 40])):
            return "base64"
    if len(run) <= _LONGEST_HASH or len(set(run)) < 24:
        return None
    upper, lower, digit, other = (
        1 - len(run.translate(None, kind)) / len(run) for kind in (_UPPER, _LOWER, _DIGITS, b"/-_")
    )
    if other > 0.09 or digit < 0.04:
        return None
    if upper > 0.28 and lower > 0.2:
        return "base64"
    return "base32" if other == 0 and min(upper, lower) == 0 else None


def _is_text(data: bytes) -> bool:
    return data.isascii() and b"".join(data.split()).decode().isprintable()
