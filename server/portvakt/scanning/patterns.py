"""RE2 on bytes: linear time, and no offsets to convert on the way in or out."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import re2


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    # A ceiling, not an allocation: the automaton grows as it reads, and starts over when full.
    options.max_mem = 24 << 20
    return options


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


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
