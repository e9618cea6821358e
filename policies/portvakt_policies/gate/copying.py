"""The copy check: does outgoing text repeat something that others wrote?"""

import re
from collections.abc import Iterable, Iterator

from portvakt_policies.gate.display import displayed, without_json
from portvakt_policies.gate.knowledge import Reading

RUN = 5
"""Words in a row."""

# Chinese and Japanese have no spaces, and about two characters to a word: each counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_ASCII_WORDS = bytes(
    ord(chr(n).lower()) if n < 128 and chr(n).isalnum() else 32 for n in range(256)
)


def _words(text: str) -> list[str]:
    text = displayed(without_json(text), "NFKD")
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
