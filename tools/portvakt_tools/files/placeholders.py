"""Placeholders stay whole. A broken one would be stored in place of its secret."""

import re

from portvakt_policies.placeholders import LONGEST, PATTERN, PREFIX

_WHOLE = re.compile(PATTERN)
_BEGINNING = re.compile(rf"{PREFIX}[\w-]*")


def is_inside(text: str, position: int) -> bool:
    nearby = _WHOLE.finditer(text, max(position - LONGEST, 0), position + LONGEST)
    return any(found.start() < position < found.end() for found in nearby)


def has_new_fragment(restored: str, present: str) -> bool:
    return bool(set(_BEGINNING.findall(restored)) - set(_BEGINNING.findall(present)))
