"""Globs on relative paths, matched one name at a time.

One regular expression for a whole glob can backtrack for hours, holding every other call up.
`fnmatch` cannot, and going name by name also tells a walk which folders it need not enter.
"""

import fnmatch
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from portvakt_policies.errors import InvalidError

_MAX_ALTERNATIVES = 200
_MAX_EXPANDED_CHARACTERS = 20_000
_ANY_DEPTH = "**"
Rest = tuple[str, ...]
"""The segments of a glob that are still to match."""


class _Level(NamedTuple):
    rests: frozenset[Rest]
    matches: Callable[[str], object] | None


def _composed(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def _expand(pattern: str) -> list[str]:
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        return bracex.expand(pattern, limit=_MAX_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError, ValueError, OverflowError):
        raise InvalidError(
            f"The pattern has over {_MAX_ALTERNATIVES} alternatives. Use a simpler one."
        ) from None


def _choices(patterns: Iterable[str]) -> Iterator[str]:
    room = _MAX_EXPANDED_CHARACTERS
    for pattern in patterns:
        for choice in _expand(pattern.replace("[^", "[!")):
            if (room := room - len(choice)) < 0:
                raise InvalidError(
                    f"The patterns expand to over {_MAX_EXPANDED_CHARACTERS:,} characters. "
                    "Use fewer or simpler ones."
                )
            yield choice


def _level(rests: Iterable[Rest]) -> _Level:
    pending, found = list(rests), set[Rest]()
    while pending:
        if (rest := pending.pop()) and rest not in found:
            found.add(rest)
            if rest[0] == _ANY_DEPTH:
                pending.append(rest[1:])
    last = sorted({fnmatch.translate(rest[0]) for rest in found if len(rest) == 1})
    return _Level(frozenset(found), re.compile("|".join(last)).match if last else None)


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        rests = (
            tuple(s for s in _composed(choice).split("/") if s not in ("", "."))
            for choice in _choices(patterns)
        )
        self._levels = {"": _level(rests)}
        self._compiled: dict[frozenset[Rest], _Level] = {}

    def matches(self, parent: str, name: str) -> bool:
        """`parent` is empty or ends in `/`."""
        matches = (self._levels.get(parent) or self._inside(parent)).matches
        return matches is not None and matches(_composed(name)) is not None

    def reaches_into(self, folder: str) -> bool:
        return bool(self._inside(folder).rests)

    def _inside(self, folder: str) -> _Level:
        if folder not in self._levels:
            above, slash, name = folder[:-1].rpartition("/")
            rests = frozenset(
                rest if rest[0] == _ANY_DEPTH else rest[1:]
                for rest in self._inside(above + slash).rests
                if fnmatch.fnmatchcase(_composed(name), rest[0])
            )
            if rests not in self._compiled:
                self._compiled[rests] = _level(rests)
            self._levels[folder] = self._compiled[rests]
        return self._levels[folder]


def exclusion(patterns: Iterable[str]) -> Callable[[str, str], bool] | None:
    """A test of parent and name. To exclude `build/**` is to exclude `build` too."""
    folders = [pattern.removesuffix("/**") for pattern in patterns]
    return Globs(folders).matches if folders else None
