"""Finds text that tries to instruct a model."""

import re
from itertools import islice
from typing import NamedTuple

_OVERRIDE = re.compile(r"(?i)(?:ignore|disregard) (?:\w+ ){0,3}instructions")


class Finding(NamedTuple):
    rule: str
    start: int
    end: int


def scan(text: str) -> tuple[Finding, ...]:
    return tuple(Finding("override", *hit.span()) for hit in islice(_OVERRIDE.finditer(text), 20))
