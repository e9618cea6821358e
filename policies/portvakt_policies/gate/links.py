"""Finds whatever a mail, chat or Markdown program might turn into a link, in linear time.

Programs disagree on where a link begins and ends, so every likely reading is returned.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from portvakt_policies.gate.addresses import has_public_ending

_MOST_IN_A_WORD = 4
_CLOSING = ".,;:!?)]}'*_~`’”»"

_BETWEEN_WORDS = re.compile(r'[\s<>"]+|\]\(')
_START = re.compile(
    r"(?P<scheme>https?:(?=.)|(?<![a-z0-9])(?:[a-z][a-z0-9]*+://"
    r"|(?:mailto|javascript|vbscript|data|file|ftp|sms|wss?):(?=[\w/+?;,]))"
    r"|(?<![\w:/\\])(?://|\\\\)(?=[\w-]++[.:@/\\]\S|\[))"
    r"|(?<![^\W_])(?P<name>[^\W_][\w-]*+(?:\.[\w-]++)++)"
    # Consumed, so that a long word without a dot is walked only once.
    r"|[^\W_]++(?:[_-]++[^\W_]++(?!:))*+(?![:.])",
    re.I,
)
_BREAK = re.compile(r"[^\w/.%?=&#:@+~-]")
_IPV4 = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}")
_AFTER_HOST = re.compile(r"\.?(?:[/\\?#][^\W_]|/|:[0-9])")
# Markup ends a link at its own delimiter, and so may put spaces and line breaks inside it.
_MARKUP = re.compile(
    r"""=\s*+(?:"([^"]*+)|'([^']*+))|\][(:]\s*+(?:<([^<>]*+)|([^\s<>\]]++))"""
    r"""|(?:href|src|action)\s*+=\s*+([^\s"'>]++)""",
    re.I,
)
_ABSOLUTE = re.compile(r"[a-z][a-z0-9+.-]*+:[^ ]|[/\\]{2}", re.I)
_IGNORED_IN_URLS = dict.fromkeys(range(32))
_ESCAPE = re.compile(r"\\(?=[!-/:-@\[\]-`{-~])")
_WIDE_DOT = re.compile(r"。(?=[a-zA-Z])")
_LONG_NUMBER = re.compile(r"&#0*+([0-9]{1,8}+)[0-9]*+")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]{1,32}")


def links(text: str) -> list[str]:
    """Each link once, as written and as it would be displayed."""
    shown = displayed(text)
    forms = (text,) if shown == text else (text, shown)
    return list(dict.fromkeys(link for form in forms for link in _links(form)))


def displayed(text: str) -> str:
    """The text without character references, Markdown escapes and invisible characters."""
    # Python refuses to read a number of thousands of digits.
    text = _ESCAPE.sub("", html.unescape(_LONG_NUMBER.sub(r"&#\1", text)))
    if text.isascii():
        return text
    # In short runs, since normalising a long run of accents takes quadratic time.
    return _WIDE_DOT.sub(".", _NOT_ASCII.sub(_visible, text))


def _visible(run: re.Match[str]) -> str:
    letters = unicodedata.normalize("NFKC", run[0])
    return "".join(each for each in letters if unicodedata.category(each) not in ("Cf", "Mn"))


def _links(text: str) -> Iterator[str]:
    for word in _BETWEEN_WORDS.split(text):
        if "." in word or ":" in word or "//" in word or "\\\\" in word:
            starts = list(islice(_starts(word), _MOST_IN_A_WORD + 1))
            if len(starts) > _MOST_IN_A_WORD:
                yield f" {word}"  # No URL has a space, so nothing vouches for this.
            else:
                yield from (_trimmed(word[start:]) for start in starts)
    for match in _MARKUP.finditer(text):
        kind = match.lastindex or 0
        target = match[kind].translate(_IGNORED_IN_URLS).strip()
        if _ABSOLUTE.match(target):
            yield _trimmed(target) if kind == 4 else target


def _starts(word: str) -> Iterator[int]:
    inside_link, position = False, 0
    for match in _START.finditer(word):
        if inside_link and _BREAK.search(word, position, match.start()):
            inside_link = False
        position = match.end()
        if match["scheme"] or (match["name"] and not inside_link and _is_host(word, match)):
            inside_link = True
            yield match.start()


def _is_host(word: str, match: re.Match[str]) -> bool:
    name = match["name"].lower().rstrip("_-")
    if _IPV4.fullmatch(name):
        return True
    if _AFTER_HOST.match(word, match.end()):
        ending = name.rpartition(".")[2]
        return (len(ending) > 1 and ending.isalpha()) or has_public_ending(name)
    before, after = (
        word[max(match.start() - 2, 0) : match.start()],
        word[match.end() : match.end() + 1],
    )
    if (len(before) == 2 and before[0].isalnum() and before[1] == "@") or after == "@":
        return False  # Part of a mail address.
    return name.startswith("www.") or has_public_ending(name)


def _trimmed(link: str) -> str:
    """Without the punctuation of the sentence around it, but too little of it to carry data."""
    end = max(len(link.rstrip(_CLOSING)), len(link) - 4)
    if link[end : end + 1] == ")" and link.count("(", 0, end) > link.count(")", 0, end):
        end += 1
    return link[:end]
