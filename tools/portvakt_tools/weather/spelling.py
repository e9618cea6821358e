"""The keys under which place names are filed. A change here needs a rebuilt table."""

import re
import unicodedata

# Letters that Unicode does not decompose.
_PLAIN = str.maketrans(
    {"ø": "o", "æ": "ae", "œ": "oe", "ð": "d", "đ": "d", "þ": "th", "ł": "l", "ı": "i"}
)
_DIGRAPHS = str.maketrans({"å": "aa", "ø": "oe", "ö": "oe", "ä": "ae", "ü": "ue"})
_ABBREVIATIONS = {"saint": "st", "sankt": "st", "sainte": "ste", "fort": "ft", "mount": "mt"}


def spelled(name: str) -> str:
    """Without case, spaces or punctuation, but with accents: Bø is not Bo."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())
    return "".join(_ABBREVIATIONS.get(word, word) for word in words)


def plain(name: str) -> str:
    """Without accents too: Ålesund is alesund."""
    letters = unicodedata.normalize("NFD", spelled(name))
    return "".join(c for c in letters if not unicodedata.combining(c)).translate(_PLAIN)


def keys(name: str) -> list[str]:
    """From the most exact to the loosest: ålesund, alesund, aalesund."""
    exact = spelled(name)
    return list(
        dict.fromkeys(filter(None, [exact, plain(name), plain(exact.translate(_DIGRAPHS))]))
    )


def shard(key: str) -> str:
    """The table member that holds a key, beside the keys that begin alike."""
    start = plain(key)[:2]
    return f"names/{start}" if start.isascii() and start else f"names/_{ord(key[0]) % 32}"
