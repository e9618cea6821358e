"""Bytes to text."""

import logging
from typing import NamedTuple

# Code pages of old printers, DOS and mainframes, and ISO sets that Windows has replaced. On a
# short Nordic text they are guessed far more often than they are right.
_UNLIKELY = (
    *("hp-roman8", "koi8-t", "kz1048", "ptcp154", "ibm855", "cp852", "cp1006", "cp1125"),
    *(f"cp{n}" for n in (273, 424, 500, 720, 737, 775, 856, 857, 860, 861, 862, 863, 864, 869)),
    *(f"iso8859-{n}" for n in (3, 4, 10, 14, 16)),
)
_UTF_8 = ("utf-8",)

# It warns of replaced characters for every empty file.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes, encoding: str | None = None) -> Decoded:
    """Decode a file as people save it. The text has no BOM and keeps its line endings."""
    import bs4.dammit  # Slow to import.

    guess = bs4.dammit.UnicodeDammit(
        data,
        [encoding] if encoding else [],
        exclude_encodings=() if encoding else _UNLIKELY,
        user_encodings=_UTF_8,
    )
    return Decoded(guess.unicode_markup or "", guess.original_encoding or "utf-8")
