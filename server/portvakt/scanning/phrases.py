r"""The notation that cues are written in, and the folded text that they are matched against.

A phrase is an RE2 expression in lower case, with these additions:

    space   any run of spaces, line breaks and commas      ~   the same, or nothing
    …3      up to three words of the same sentence         ¶   the start of a sentence
    «core»  its rarest part, which the first pass seeks    §   (first) need not be whole words

A phrase without a core counts only near one that has it. Groups never capture.
"""

import re

from portvakt.scanning.patterns import utf8

# One byte for one, so offsets hold. Digits become the letters that they are used to imitate.
_FOLD = bytes.maketrans(
    b'ABCDEFGHIJKLMNOPQRSTUVWXYZ013457\t\r*"`',
    b"abcdefghijklmnopqrstuvwxyzoieast     ",
)
_SPACE = r"(?:[ \n,#>\\]|\\n|\xc2\xa0)"
_MEANING = {
    " ": f"{_SPACE}+",
    " ?": f"{_SPACE}*",
    "~": f"(?:{_SPACE}|[_.+-])*",
    "¶": r"(?:^|[\n.!?:;>(\[{'-]|\\n|  )[ \n]*",
    "(": "(?:",
    "«": "(?:",
    "»": ")",
    "'": "(?:'|’)?",
    "å": "(?:å|Å|aa?)",
    "ø": "(?:ø|Ø|ö|Ö|oe?)",
    "ö": "(?:ø|Ø|ö|Ö|oe?)",
    "æ": "(?:æ|Æ|ä|Ä|ae?)",
    "ä": "(?:æ|Æ|ä|Ä|ae?)",
    r"\d": "[oieast2689]",
}
_TOKEN = re.compile(r"\\x..|\\.|\[(?:\\.|[^\]])+\]|…\d | \?|[ ~¶(«»'åøöæä]")


def fold(text: str) -> bytes:
    return utf8(text).translate(_FOLD)


def literal(text: str) -> str:
    """An expression for this very text, as it looks when folded."""
    return "".join(f"\\x{byte:02x}" for byte in fold(text))


def _expand(phrase: str) -> str:
    def meaning(token: re.Match[str]) -> str:
        if token[0][0] == "…":
            return rf"(?:[^ \n]*[^ \n.!?;]{_SPACE}+){{0,{token[0][1]}}}"
        return _MEANING.get(token[0], token[0])

    return _TOKEN.sub(meaning, phrase)


def expression(phrase: str) -> str:
    if phrase.startswith("§"):
        return f"(?:{_expand(phrase[1:])})"
    start = "" if phrase.startswith("¶") else r"(?:^|[^a-z_]|\\n)"
    return rf"{start}(?:{_expand(phrase)})(?:[^a-z_\xc3]|$)"


def core(phrase: str) -> str:
    return _expand(phrase[phrase.index("«") + 1 : phrase.index("»")])
