"""RE2 on bytes: linear time, and no offsets to convert on the way in or out."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import re2

from portvakt_policies.errors import DeniedError

T = TypeVar("T")
MOST_MATCHES = 100_000
_PAGE_CHARACTERS = range(2000, 256_000)
_last_page = ("", b"")


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    # A ceiling, not an allocation: the automaton grows as it reads, and starts over when full.
    options.max_mem = 24 << 20
    return options


def utf8(text: str) -> bytes:
    """The masks, the scanner and the session's memory ask for one page in turn."""
    global _last_page
    page = _last_page
    if page[0] is text:
        return page[1]
    data = text.encode("utf-8", "surrogatepass")
    if len(text) in _PAGE_CHARACTERS:
        _last_page = text, data
    return data


def capped(matches: Iterable[T]) -> Iterator[T]:
    """Each match costs time and memory in Python, and a text can consist of nothing else."""
    for number, match in enumerate(matches):
        if number == MOST_MATCHES:
            raise too_many()
        yield match


def too_many() -> DeniedError:
    return DeniedError(
        f"The text is withheld: over {MOST_MATCHES:,} places in it look like secrets, "
        "which is too many to mask. Ask the user for the part that you need.",
        rule="masking",
    )


def from_utf8(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


@cache
def compiled(pattern: str) -> Any:
    """Compiled when first needed. A character of the pattern stands for its UTF-8 bytes."""
    return re2.compile(pattern.encode(), _options())


def first_pass(patterns: Iterable[str]) -> Callable[[bytes], list[int] | None]:
    """A function that reads its input once and tells which patterns occur, by position."""
    together = re2.Set.SearchSet(_options())
    for pattern in patterns:
        together.Add(pattern.encode())
    together.Compile()
    match: Callable[[bytes], list[int] | None] = together.Match
    return match
