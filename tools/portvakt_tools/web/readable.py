"""Strangers' bytes as text, for pages and mail alike."""

import codecs
import re

from portvakt_policies.text import decode

# Invisible letters stay, since the scanner needs to see them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def without_controls(text: str) -> str:
    return _CONTROLS.sub("", text)


def whole_words(data: bytes) -> bytes:
    """Data that was cut, less its last word: half a letter misleads the decoder, and half a
    secret the mask."""
    if data.startswith(_UTF16_MARKS):
        return data[: len(data) & ~1]
    earliest = max(len(data) - 4096, 1)
    end = max(data.rfind(separator, earliest) for separator in (b" ", b"\n", b"<"))
    return data[:end] if end > 0 else re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", data)


def text_of(data: bytes, charset: str | None) -> str:
    marked = data.startswith((codecs.BOM_UTF8, *_UTF16_MARKS))
    codec = None if marked else _codec(charset)
    # As in a browser, one stray byte does not overturn a declaration of UTF-8.
    text = data.decode(codec, "replace") if codec == "utf-8" else decode(data, codec).text
    return without_controls(text)


def _codec(charset: str | None) -> str | None:
    try:
        name = codecs.lookup(charset or "").name
    except (LookupError, ValueError):
        return None
    # Those who say Latin-1 mean Windows' superset of it (WHATWG Encoding, section 4.2).
    return None if name in _NOT_CHARSETS else {"iso8859-1": "cp1252"}.get(name, name)
