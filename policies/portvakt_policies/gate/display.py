"""Text as its reader will see it."""

import html
import re
import unicodedata
from typing import Literal

_LONG_NUMBER = re.compile(r"&#0*([0-9]{1,8})[0-9]*")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[!-/:-@\[\]-`{-~])")
_WIDE_DOT = re.compile(r"。(?=[a-zA-Z])")
# In short runs, since normalising a long run of accents takes quadratic time.
_NOT_ASCII = re.compile(r"[^\x00-\x7f]{1,32}")
_JSON_ESCAPE = re.compile(r'\\(?:[nrt"]|u([0-9a-fA-F]{4}))')


def without_json(text: str) -> str:
    """Many servers return JSON as text, and the model reads through its quotes and escapes."""
    plain = _JSON_ESCAPE.sub(lambda code: chr(int(code[1], 16)) if code[1] else " ", text)
    return plain.replace('"', " ")


def displayed(text: str, form: Literal["NFKC", "NFKD"] = "NFKC") -> str:
    """Without character references, Markdown escapes and invisible characters.

    With NFKD, accents go too.
    """

    def visible(run: re.Match[str]) -> str:
        letters = unicodedata.normalize(form, run[0])
        return "".join(each for each in letters if unicodedata.category(each) not in ("Cf", "Mn"))

    if "&" in text:
        # Python refuses to read a number of thousands of digits.
        text = html.unescape(_LONG_NUMBER.sub(r"&#\1", text))
    if "\\" in text:
        text = _MARKDOWN_ESCAPE.sub("", text)
    return text if text.isascii() else _WIDE_DOT.sub(".", _NOT_ASCII.sub(visible, text))
