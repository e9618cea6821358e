"""A small cache, bounded in entries, size and age."""

import time
from collections.abc import Hashable
from typing import Generic, TypeVar

ValueT = TypeVar("ValueT")
_MAX_ENTRIES = 32
_SECONDS = 600


class Recent(Generic[ValueT]):
    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._entries: dict[Hashable, tuple[ValueT, int, float]] = {}

    def get(self, key: Hashable) -> ValueT | None:
        entry = self._entries.get(key)
        return entry[0] if entry and time.monotonic() < entry[2] else None

    def put(self, key: Hashable, value: ValueT, size: int) -> None:
        """The newest entry stays, whatever its size."""
        self._entries.pop(key, None)
        while self._entries and (
            len(self._entries) >= _MAX_ENTRIES
            or size + sum(entry[1] for entry in self._entries.values()) > self._max_size
        ):
            del self._entries[next(iter(self._entries))]
        self._entries[key] = (value, size, time.monotonic() + _SECONDS)
