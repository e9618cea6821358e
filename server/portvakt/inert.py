"""Others' text, made safe to show to a person."""

import re

# Controls, terminal escapes, direction marks, invisible characters and lone surrogates.
_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u2028-\u202e"
    "\u2060-\u206f\u3164\ud800-\udfff\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e0fff]"
)


def inert(text: str) -> str:
    """Spell out each character that could move, hide or reorder text. Lines and tabs stay."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def inert_line(text: str) -> str:
    """The same on one line, so that it cannot pass for a line of ours."""
    return inert(text).replace("\n", "\\n").replace("\t", " ")
