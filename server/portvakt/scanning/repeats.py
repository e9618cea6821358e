"""Finds many values in one text, in time that does not grow with their number."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, count

from portvakt.scanning.patterns import too_many

SHORTEST = 8
"""A value is indexed by its first machine word."""
_MOST_TRIES = 10_000_000
_FEW = 200
"""Up to here, one pass for each value is the faster way."""


def occurrences(data: bytes, values: set[bytes]) -> Iterator[tuple[int, int]]:
    """Spans, in no order, that together cover every place that holds one of the values."""
    if len(values) > _FEW:
        yield from _by_first_word(data, values)
        return
    for value in values:
        end = 0
        while (start := data.find(value, end)) >= 0:
            end = start + len(value)
            yield start, end


def _by_first_word(data: bytes, values: set[bytes]) -> Iterator[tuple[int, int]]:
    lengths: defaultdict[int, set[int]] = defaultdict(set)
    for value in values:
        lengths[int.from_bytes(value[:SHORTEST], sys.byteorder)].add(len(value))
    tries = _MOST_TRIES
    for shift in range(SHORTEST):
        words = memoryview(data)[shift : len(data) - (len(data) - shift) % SHORTEST].cast("Q")
        for index in compress(count(), map(lengths.__contains__, words)):
            start = shift + index * SHORTEST
            for length in lengths[words[index]]:
                if (tries := tries - 1) < 0:
                    raise too_many()
                if data[start : start + length] in values:
                    yield start, min(start + length, len(data))
