"""Sees through invisible characters, look-alike letters and simple encodings.

Each disguise has a sign that the first pass seeks, so ordinary text pays nothing for it.
"""

import base64
import binascii
import codecs
import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

from portvakt.scanning.phrases import literal

_IMITATIONS = {
    "аАвВсСԁеЕһНіІјЈкКӏмМоОрРԛѕЅтТуУхХԝпг": "aabbccdeehhiijjkklmmooppqssttyyxxwnr",
    "αΑβΒεΕΗηιΙκΚΜνΝοΟρΡτΤυΥχΧΖ": "aabbeehniikkmvnooppttuyxxz",
    "ıɡɑɩոօսᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢ": "igainouabcdefghijklmnoprstuvwyz",
}
_LOOK_ALIKES = dict(zip("".join(_IMITATIONS), "".join(_IMITATIONS.values()), strict=True))
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0"

_UNUSUAL = (
    r"\xc2\xad|\xc3[\x80-\x83\x87\x88\x8a-\x95\x99-\x9b\x9d\xa0-\xa3\xa8\xaa-\xb5\xb9-\xbb\xbd\xbf]"
    r"|[\xc4-\xd6\xd8][\x80-\xbf]|[\x00-\x08\x0b\x0c\x0e-\x1a\x7f]"
    r"|\xe1[\x85\xa0\xb4-\xbb][\x80-\xbf]|\xe2\x80[\x80-\x8f\xa8-\xaf]|\xe2\x81[\x9f-\xaf]"
    r"|\xe2\xa0\x80|\xe3\x80\x80|\xe3\x85\xa4|\xef[\xac\xb8][\x80-\x8f]"
    r"|\xef\xbb\xbf|\xf3\xa0[\x80-\xbf]{2}"
)
LETTER_SIGN = (
    rf"[a-z](?:{_UNUSUAL})|[\xce-\xd1][\x80-\xbf][a-z]"
    r"|\xef\xbc[\xa1-\xba]|\xef\xbd[\x81-\x9a]|\xf0\x9d[\x90-\x9a]|\xe2[\x92\x93]|\xe1\xb4"
    r"|\xf0\x9f[\x84\x85]"
)
"""An unusual character beside a Latin letter, or an ornamental alphabet."""

INVISIBLE_SIGN = r"\xf3\xa0|(?:\xe2\x80[\x8b-\x8d]|\xe2\x81[\xa0-\xa4]|\xef\xb8[\x80-\x8f]){8}"
INVISIBLE = re.compile(
    # A regional flag is the one honest use of tag characters.
    "\U0001f3f4[\U000e0030-\U000e007a]{3,6}\U000e007f"
    "|([\U000e0000-\U000e007f]{4,}|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{8,}"
    # Newsletters pad with one repeated character. A message needs at least two.
    "|([\u200b-\u200d\u2060-\u2064])(?!\\2)[\u200b-\u200d\u2060-\u2064]{48,})"
)


@lru_cache(maxsize=4096)
def plain_letter(character: str) -> str:
    """What a reader takes this character for. It may be nothing, or several letters."""
    if character in "åäöæøÅÄÖÆØ’\n\r\t":
        return character
    if character in _LOOK_ALIKES:
        return _LOOK_ALIKES[character]
    if character.isspace() or character in _BLANKS:
        return " "
    if "\U000e0020" <= character <= "\U000e007e":
        return chr(ord(character) - 0xE0000)
    parts = unicodedata.normalize("NFKD", character)[:3]
    return "".join(part for part in parts if unicodedata.category(part) not in ("Mn", "Cf", "Cc"))


def plain_letters(text: str) -> str:
    return re.sub(r"[^ -~\n]", lambda found: plain_letter(found[0]), text)


class Encoding(NamedTuple):
    sign: str
    run: str
    """A stretch of text that may be in this encoding, as an expression for `re`."""
    readings: Callable[[str], Iterable[str]]


# Pieces of the commonest words of instructions. Encoded, they give the encoding away.
_WORDS = ("gnor", "nstru", "ystem", "rompt", "your", " the ", " and ", " all", " til", "end ")
_LONG_WORDS = ("ignor", "instru", "system", "prompt", "disregard", "assist", "forget")


def _signs(forms: Iterable[str]) -> str:
    return "|".join(sorted(map(literal, forms)))


def _base64_forms(word: str) -> Iterator[str]:
    """The characters that depend on the word alone, at each of its three alignments."""
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + word.encode()).decode()
        yield encoded[(offset * 8 + 5) // 6 : (offset + len(word)) * 8 // 6]


def _from_base64(run: str) -> Iterator[str]:
    packed = re.sub(r"\s", "", run).replace("-", "+").replace("_", "/")
    for offset in range(4):  # The run may start with a word, or in the middle.
        piece = packed[offset:]
        padded = piece + "A" * (-len(piece) % 4)
        yield binascii.a2b_base64(padded).decode(errors="replace")


def _from_hex(run: str) -> Iterator[str]:
    digits = re.sub(r"\\x|0x|[\s,:]", "", run)
    yield bytes.fromhex(digits).decode(errors="replace")


def _from_escapes(run: str) -> Iterator[str]:
    spelt = re.sub(r"\\u([0-9a-fA-F]{4})|\\x([0-9a-fA-F]{2})", r"&#x\1\2;", run)
    # Digits without end would make `unescape` raise.
    yield html.unescape(re.sub(r"&#\d{9,}", "", unquote_plus(spelt)))


def _from_spaced(run: str) -> Iterator[str]:
    yield re.sub(r"(?<=\w)[ .*_|/-](?=\w)", "", run)


def _from_quoted_printable(run: str) -> Iterator[str]:
    yield binascii.a2b_qp(run.encode(errors="replace")).decode(errors="replace")


_ESCAPED_VOWELS = (
    form.format(ord(vowel))
    for vowel in "eoi"
    for form in ("&#{};", "&#x{:x};", "%{:x}", "\\u{:04x}")
)
_LINE = r"[^\n]{16,}"

ENCODINGS = (
    Encoding(
        _signs(form for word in _WORDS for form in _base64_forms(word)),
        r"[A-Za-z0-9+/_-]{20,}(?:\r?\n[A-Za-z0-9+/_-]{4,})*",
        _from_base64,
    ),
    Encoding(
        _signs(
            between.join(f"{byte:02x}" for byte in word[:4].encode())
            for word in _WORDS
            for between in ("", " ", "\\x")
        ),
        r"[0-9a-fA-F]{2}(?:[\s,:]{0,2}(?:\\x|0x)?[0-9a-fA-F]{2}){15,}",
        _from_hex,
    ),
    Encoding(
        _signs((*_ESCAPED_VOWELS, "%20instru", "%20the%20", "%20all", "%20your", "&nbsp;instru")),
        _LINE,
        _from_escapes,
    ),
    Encoding(
        _signs(codecs.encode(word, "rot13") for word in _LONG_WORDS),
        _LINE,
        lambda run: [codecs.encode(run, "rot13")],
    ),
    Encoding(_signs(word[::-1] for word in _LONG_WORDS), _LINE, lambda run: [run[::-1]]),
    Encoding("|".join("[ ._|/-]".join(word[:5]) for word in _LONG_WORDS), _LINE, _from_spaced),
    Encoding(r"[a-z]= ?\n[a-z]|=ce=[ab]", r"(?:[^\n]*=\r?\n)*[^\n]+", _from_quoted_printable),
)
