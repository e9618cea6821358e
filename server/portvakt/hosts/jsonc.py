"""Edits to JSON with comments and trailing commas, which leave all other characters alone.

Comments and such commas are blanked out in a copy of the same length. The standard parser reads
that copy, and the positions that it gives hold for the original too.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_LINE_ENDS = re.compile(r"[ \t,]*\r?\n")
_DECODER = json.JSONDecoder()

Keys = Sequence[str]


class _Member(NamedTuple):
    key: str | None
    start: int
    value: int
    end: int


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda it: re.sub(r"[^\r\n]", " ", it[1]) if it[1] else it[0], text)


class JsonDocument:
    def __init__(self, text: str) -> None:
        """Raises ValueError, with the line, for text that is not JSON."""
        self._take(text)
        if not self._bare.strip():
            self._take(text.rstrip() + "\n" * bool(text.strip()) + "{}\n")
        self.read()
        indented = re.search(r'^([ \t]+)"', self._bare, re.MULTILINE)
        self._step = indented[1] if indented else "  "

    def _take(self, text: str) -> None:
        self.text = text
        self._uncommented = _blanked(_COMMENT, text)
        self._bare = _blanked(_TRAILING_COMMA, self._uncommented)

    @property
    def is_strict(self) -> bool:
        return self._bare == self.text

    def read(self) -> Any:
        return json.loads(self._bare)

    def set(self, keys: Keys, value: Any) -> None:
        start, members, close = self._container(keys[:-1])
        if found := [it for it in members if it.key == keys[-1]]:
            last = found[-1]
            self._replace((last.value, last.end, self._written(value, self._indent(last.start))))
            return
        name = json.dumps(keys[-1], ensure_ascii=False)
        outer = self._indent(start)
        if members and "\n" not in self._bare[start:close]:
            added = f", {name}: {json.dumps(value, ensure_ascii=False)}"
            self._replace((members[-1].end, members[-1].end, added))
            return
        indent = self._indent(members[-1].start) if members else outer + self._step
        added = f"\n{indent}{name}: {self._written(value, indent)}"
        # After any comments, so that each stays beside what it is about.
        at = len(self.text[:close].rstrip())
        edits = []
        if members and "," in self._uncommented[members[-1].end : close]:
            added += ","
        elif members:
            edits.append((members[-1].end, members[-1].end, ","))
        if "\n" not in self.text[at:close]:
            added += f"\n{outer}"
        self._replace(*edits, (at, at, added))

    def delete(self, keys: Keys) -> None:
        opening, members, _ = self._container(keys[:-1])
        # Of two members with one name a parser takes the last, so both have to go.
        for index in reversed(range(len(members))):
            if members[index].key == keys[-1]:
                self._remove(opening, index)

    def prepend(self, keys: Keys, items: Sequence[Any]) -> None:
        """To a list that is not empty."""
        start, (first, *_), _ = self._container(keys)
        gap = f"\n{self._indent(first.start)}" if "\n" in self._bare[start : first.start] else ""
        written = [json.dumps(item, ensure_ascii=False) for item in items]
        added = "".join(f"{gap}{it}," if gap else f"{it}, " for it in written)
        self._replace((start + 1, start + 1, added))

    def drop_first(self, keys: Keys, count: int) -> None:
        opening, _, _ = self._container(keys)
        for _ in range(count):
            self._remove(opening, 0)

    def _remove(self, opening: int, index: int) -> None:
        members, close = self._members(opening)
        member = members[index]
        is_last = index == len(members) - 1
        start, end = len(self.text[: member.start].rstrip()), member.end
        comma = self._uncommented.find(",", end, close)
        follows_a_comment = self._uncommented[start - 1] == " "
        if follows_a_comment and not _LINE_ENDS.match(self.text, end):
            start = member.start  # The rest of the line must not slide up into the comment.
        edits = [(start, end, "")]
        if comma >= 0:
            spaced = index == 0 and not is_last and self.text[comma + 1] == " "
            edits.append((comma, comma + 1 + spaced, ""))
        elif index > 0:
            before = self._uncommented.index(",", members[index - 1].end)
            edits.insert(0, (before, before + 1, ""))
        if (
            len(members) == 1
            and not (self.text[opening + 1 : start] + self.text[end:close]).replace(",", "").strip()
        ):
            edits = [(opening + 1, close, "")]
        self._replace(*edits)

    def _container(self, keys: Keys) -> tuple[int, list[_Member], int]:
        """Where an object or list opens, its members, and where it closes."""
        start = self._skip(0)
        members, close = self._members(start)
        for key in keys:
            start = [it.value for it in members if it.key == key][-1]
            members, close = self._members(start)
        return start, members, close

    def _members(self, opening: int) -> tuple[list[_Member], int]:
        members = []
        at = self._skip(opening + 1)
        while self._bare[at] not in "]}":
            key, value = None, at
            if self._bare[opening] == "{":
                key, value = _DECODER.raw_decode(self._bare, at)
                value = self._skip(value)
            _, end = _DECODER.raw_decode(self._bare, value)
            members.append(_Member(key, at, value, end))
            at = self._skip(end)
        return members, at

    def _skip(self, at: int) -> int:
        gap = _GAP.match(self._bare, at)
        return gap.end() if gap else at

    def _indent(self, at: int) -> str:
        line = self.text[self.text.rfind("\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _written(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("\n", f"\n{indent}")

    def _replace(self, *edits: tuple[int, int, str]) -> None:
        """The edits are in the text's order, and hold no comments."""
        text, uncommented = self.text, self._uncommented
        for start, end, new in reversed(edits):
            text = text[:start] + new + text[end:]
            uncommented = uncommented[:start] + new + uncommented[end:]
        had_trailing_commas = self._bare != self._uncommented
        self.text, self._uncommented = text, uncommented
        self._bare = _blanked(_TRAILING_COMMA, uncommented) if had_trailing_commas else uncommented
