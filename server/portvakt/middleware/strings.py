"""The strings inside structured results, and inside JSON that arrives as text."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import from_json

from portvakt.scanning import assignments
from portvakt.scanning.masks import Masker

Location = tuple[str | int, ...]
_BATCH = 128
_SHORT = 1000
_HEADERS = ("authorization", "cookie", "set-cookie")
_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_JSON_START = re.compile(r'\s*[\[{"]')


class Strings:
    """A copy of a structure, in which each string can be replaced."""

    def __init__(self, value: Any, renamed: Mapping[str, str] | None = None) -> None:
        self.values: list[str] = []
        self.names: list[str] = []
        """The nearest key above each value."""
        self.keys: dict[str, None] = {}
        self._slots: list[tuple[Any, Any, Location]] = []
        self._numbers: list[tuple[Any, Any, str]] = []
        self._renamed = renamed
        self._holder = [value]
        self._copy(self._holder, "", None)

    @property
    def whole(self) -> Any:
        return self._holder[0]

    def _copy(self, parent: Any, name: str, where: Location | None) -> None:
        is_object = isinstance(parent, dict)
        for key, value in parent.items() if is_object else enumerate(parent):
            nearest = str(key) if is_object else name
            if isinstance(value, str):
                if value:
                    self.values.append(value)
                    self.names.append(nearest)
                    self._slots.append((parent, key, () if where is None else (*where, key)))
            elif isinstance(value, int | float):
                self._numbers.append((parent, key, nearest))
            elif isinstance(value, dict | list | tuple):
                child = parent[key] = self._shell(value)
                self._copy(child, nearest, () if where is None else (*where, key))

    def mask_numbers(self, masks: Masker) -> None:
        names = {name for _, _, name in self._numbers}
        if telling := {name for name in names if _goes_by_name(masks, name)}:
            for parent, key, name in self._numbers:
                if name in telling:
                    parent[key] = masks.mask_number(name, parent[key])

    def zero_masked_numbers(self) -> None:
        for parent, key, _ in self._numbers:
            if isinstance(parent[key], str):
                parent[key] = 0

    def _shell(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return list(value)
        self.keys |= dict.fromkeys(value)
        if self._renamed:
            return {self._renamed.get(key, key): item for key, item in value.items()}
        return dict(value)

    def location(self, index: int) -> Location:
        return self._slots[index][2]

    def put(self, index: int, text: str) -> None:
        parent, key, _ = self._slots[index]
        parent[key] = text


def suspects(texts: Sequence[str], trips: Callable[[str], object]) -> Iterator[int]:
    """The positions of the texts that are worth a look of their own.

    A pass has a fixed cost, so short texts take it together, and are mostly cleared together.
    """
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        short = [text for text in batch if len(text) <= _SHORT]
        if len(short) < 2 or trips("\n".join(short)):
            yield from range(start, start + len(batch))
        elif len(short) < len(batch):
            yield from (start + n for n, text in enumerate(batch) if len(text) > _SHORT)


def mask_all(
    masks: Masker, names: Sequence[str], values: Sequence[str], has_own_patterns: bool
) -> dict[int, str]:
    """By position, the values that masking changes."""
    if has_own_patterns:
        doubtful = set(range(len(values)))  # They may be anchored to a value's ends.
    else:
        doubtful = set(suspects(values, lambda text: masks.mask(text) != text))
        # A table's heading is recognised only at the start of a text.
        doubtful.update(index for index, value in enumerate(values) if "\n" in value)
        if telling := {name for name in set(names) if _goes_by_name(masks, name)}:
            doubtful.update(index for index, name in enumerate(names) if name in telling)
    masked = ((index, masks.mask_value(names[index], values[index])) for index in doubtful)
    return {index: text for index, text in masked if text != values[index]}


def _goes_by_name(masks: Masker, name: str) -> bool:
    return (
        assignments.rule_for(name[-100:]) is not None
        or name.lower() in _HEADERS
        or masks.field(name, "any") != "any"
    )


def escaped_json(text: str) -> Strings | None:
    """The strings of a JSON text, if escapes could hide anything in them."""
    if "\\" not in text or not _JSON_START.match(text):
        return None
    try:
        return Strings(from_json(text, allow_partial="trailing-strings"))
    except ValueError:
        return None


def replace_in_json(text: str, replacements: Mapping[str, str]) -> str:
    """Replace whole strings of a JSON text, and leave every other character as it is."""

    def replace(token: re.Match[str]) -> str:
        try:
            return json.dumps(replacements[json.loads(token[0])], ensure_ascii=False)
        except (KeyError, ValueError):
            return token[0]

    return _JSON_STRING.sub(replace, text)
