"""Placeholders stay whole. A broken one would be stored in place of its secret."""

import re

_WHOLE = re.compile(r"MASKED_[a-z0-9-]{1,40}_[0-9a-f]{16}")
_BEGINNING = re.compile(r"MASKED_[\w-]*")
_LONGEST = 64


def is_inside(text: str, position: int) -> bool:
    nearby = _WHOLE.finditer(text, max(position - _LONGEST, 0), position + _LONGEST)
    return any(found.start() < position < found.end() for found in nearby)


def has_new_fragment(restored: str, present: str) -> bool:
    return bool(set(_BEGINNING.findall(restored)) - set(_BEGINNING.findall(present)))
