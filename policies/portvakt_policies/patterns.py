"""Wildcard matching. A pattern that begins with `!` makes an exception."""

import os
import unicodedata
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _any_but_exceptions(patterns: Iterable[str], fits: Callable[[str], bool]) -> bool:
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    excepted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    included = any(map(fits, wanted)) if wanted else bool(excepted)
    return included and not any(map(fits, excepted))


def name_matches(name: str, patterns: Iterable[str]) -> bool:
    """Match a tool, permission, host, address or argument value, in any letter case."""
    folded = _fold(name)
    return _any_but_exceptions(patterns, lambda pattern: fnmatchcase(folded, _fold(pattern)))


def path_matches(path: str, patterns: Iterable[str]) -> bool:
    """Match a real path or a folder above it. A relative pattern matches at any depth."""
    folded = _fold(path)
    return _any_but_exceptions(patterns, lambda pattern: _path_matcher(pattern)(folded))


@cache
def _path_matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob

    pattern = os.path.expanduser(pattern)
    if os.path.isabs(pattern):
        # Rules see real paths, so a pattern written through a link has to follow it.
        pattern = os.path.realpath(pattern)
    else:
        pattern = ("**/" if os.name == "nt" else "/**/") + os.path.normpath(pattern)
    stem = _fold(pattern).replace(os.sep, "/").removesuffix("/**")
    matcher = glob.compile([stem, f"{stem}/**"], flags=glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE)
    return matcher.match
