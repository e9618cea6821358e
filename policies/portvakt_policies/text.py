"""Bytes to text."""

from typing import NamedTuple


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(data: bytes, encoding: str | None = None) -> Decoded:
    """Decode a file as people save it. The text has no BOM and keeps its line endings."""
    from bs4.dammit import UnicodeDammit  # Slow to import.

    guess = UnicodeDammit(data, [encoding] if encoding else [], user_encodings=["utf-8"])
    return Decoded(guess.unicode_markup or "", guess.original_encoding or "utf-8")
