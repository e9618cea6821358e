"""Finds whatever a mail, chat or Markdown program might turn into a link, in linear time.

Programs disagree on where a link begins and ends, so every likely reading is returned.
"""

import heapq
import re
from collections.abc import Iterator
from itertools import islice

from portvakt_policies.gate.addresses import has_public_ending
from portvakt_policies.gate.display import displayed

_MOST_IN_A_WORD = 4
_MOST_CLOSING = 4
_CLOSING = ".,;:!?)]}>\"'*_~`’”»"

# Only ASCII white space and `<` end a link in every program, so these patterns are ASCII-only.
_WORD_WITH_MARK = re.compile(r"(?<![^\s<])(?=[^\s<.:/\\]*+[.:/\\])[^\s<]++", re.A)
_DESTINATION = r"(?:[^\s()]++|\([^\s()]*+\))++"
_WELL_FORMED = (
    re.compile(rf"(?<!\S)[(*_!]{{0,3}}\[([^\[\]]*+)\]\(({_DESTINATION})\)", re.A),
    re.compile(r"""<(a href|img src)=["']([^"'<>\s]*+)["']>""", re.A | re.I),
)
# Markup ends a link at its own delimiter, and so may put spaces and line breaks inside it.
_MARKUP = re.compile(
    r"""=\s*+(?="([^"]*+)|'([^']*+))|\][(:]\s*+(?=<([^<>]*+))"""
    rf"|\]\(\s*+(?=({_DESTINATION}\(?))",
    re.A,
)
_UNQUOTED = re.compile(r"""(?:\]:|(?:href|src|action)\s*+=)\s*+([^\s"'<][^\s>]*+)""", re.A | re.I)
_ABSOLUTE = re.compile(r"[a-z][a-z0-9+.-]*+:[^ ]|[/\\]{2}", re.I)
_IGNORED_IN_URLS = dict.fromkeys(range(32))

_SCHEME = re.compile(
    r"https?:(?=/*+[^/])|(?<![a-z0-9])(?:[a-z][a-z0-9]*+://(?=.)"
    r"|(?:mailto|javascript|vbscript|data|file|ftp|sms|wss?):(?=[\w/+?;,]))"
    r"|(?<![\w:/\\])(?://|\\\\)(?=[\w-]++[.:@/\\]\w|\[)",
    re.I,
)
_NAME = re.compile(r"[^\W_][\w-]*+(?:\.[\w-]++)*+")
_ENDING = re.compile(r"xn--[a-z0-9-]*[a-z0-9]|[a-z]+|[^_-]*")
_BREAK = re.compile(r"[^\w/.%?=&#:@+~-]")
_IPV4 = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}")
_AFTER_HOST = re.compile(r"\.?(?:[\\?#][^\W_]|/|:[0-9]++/)")


def links(text: str) -> list[str]:
    """Each link once, as written and as it would be displayed."""
    shown = displayed(text)
    forms = (text,) if shown == text else (text, shown)
    found = (link for form in forms for find in (_in_prose, _in_markup) for link in find(form))
    return list(dict.fromkeys(found))


def _in_prose(text: str) -> Iterator[str]:
    for pattern in _WELL_FORMED:
        text = pattern.sub(r" \1 \2 ", text)
    for word in dict.fromkeys(_WORD_WITH_MARK.findall(text)):
        starts = list(islice(_starts(word), _MOST_IN_A_WORD + 1))
        if len(starts) > _MOST_IN_A_WORD:
            yield f" {word}"  # No URL has a space, so nothing vouches for this.
        else:
            yield from (_trimmed(word[start:]) for start in starts)


def _in_markup(text: str) -> Iterator[str]:
    for pattern in (_MARKUP, _UNQUOTED):
        for match in pattern.finditer(text):
            target = match[match.lastindex or 0].translate(_IGNORED_IN_URLS).strip(" ")
            if _ABSOLUTE.match(target):
                yield target


def _starts(word: str) -> Iterator[int]:
    inside_link, position = False, 0
    for match in heapq.merge(_SCHEME.finditer(word), _NAME.finditer(word), key=re.Match.start):
        inside_link = inside_link and not _BREAK.search(word, position, match.start())
        position = max(position, match.end())
        if match.re is _SCHEME or (not inside_link and _is_host(word, *match.span())):
            inside_link = True
            yield match.start()


def _is_host(word: str, start: int, end: int) -> bool:
    """Whether a name with no scheme before it could be linked."""
    name, _, last = word[start:end].lower().rpartition(".")
    if not name:
        return False
    # A link may stop at a hyphen, a digit or a letter of another script.
    ending = _ENDING.findall(last)[0]
    if has_public_ending(f"{name}.{ending}") or has_public_ending(f"{name}.{last}"):
        in_mail_address = word[end : end + 1] == "@" or (
            start > 1 and word[start - 1] == "@" and word[start - 2].isalnum()
        )
        return not in_mail_address or bool(_AFTER_HOST.match(word, end))
    return (
        name.startswith("www.")
        or bool(_IPV4.fullmatch(word, start, end))
        or (len(last) > 1 and last.isalpha() and bool(_AFTER_HOST.match(word, end)))
    )


def _trimmed(link: str) -> str:
    """Without the punctuation of the sentence around it, but too little of it to carry data."""
    end = max(len(link.rstrip(_CLOSING)), len(link) - _MOST_CLOSING)
    if link[end : end + 1] == ")" and link.count("(", 0, end) > link.count(")", 0, end):
        end += 1
    return link[:end]
