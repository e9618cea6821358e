"""The copy check: does outgoing text repeat something that others wrote?"""

import re
from collections.abc import Iterable, Iterator

from portvakt_policies.gate.display import displayed
from portvakt_policies.gate.knowledge import Reading

RUN = 5
"""Words in a row."""

# Chinese and Japanese have no spaces, and about two characters to a word: each counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_ASCII_WORDS = bytes(
    ord(chr(n).lower()) if n < 128 and chr(n).isalnum() else 32 for n in range(256)
)
# Many servers return JSON as text, and the model reads through its escapes.
_JSON_ESCAPE = re.compile(r"\\(?:[nrt]|u([0-9a-fA-F]{4}))")


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " "


def _words(text: str) -> list[str]:
    text = displayed(_JSON_ESCAPE.sub(_unescaped, text), "NFKD")
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return _WORD.findall(text.casefold())


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(RUN)), strict=False)


def long_enough(text: str) -> bool:
    return len(_words(text)) >= RUN


def first_copied(text: str, readings: Iterable[Reading]) -> tuple[str, Reading] | None:
    """The first run of words that the text shares with a reading, and that reading."""
    wanted = set(_runs(_words(text)))
    if wanted:
        for reading in readings:
            if run := next(filter(wanted.__contains__, _runs(_words(reading.text))), None):
                return " ".join(run), reading
    return None
