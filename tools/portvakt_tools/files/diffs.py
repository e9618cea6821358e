"""Unified diffs in linear time. `difflib` alone takes minutes on a large, repetitive file."""

from collections.abc import Iterator
from difflib import Match, SequenceMatcher

from portvakt_tools.files.edits import line_ending

_STRIDES = (256, 16, 1)
_BLOCK = 4096
_CONTEXT_LINES = 3


class _Greedy(SequenceMatcher[str]):
    """After each difference, takes the nearest line that both sides have."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        blocks = []
        i = j = 0
        while i < len(old) and j < len(new):
            size = 0
            for step in _STRIDES:
                while len(run := old[i + size : i + size + step]) == step and (
                    run == new[j + size : j + size + step]
                ):
                    size += step
            if size:
                blocks.append(Match(i, j, size))
            i, j = self._rejoin(i + size, j + size)
        return [*blocks, Match(len(old), len(new), 0)]

    def _rejoin(self, i: int, j: int) -> tuple[int, int]:
        old, new = self._old, self._new
        in_old: dict[str, int] = {}
        in_new: dict[str, int] = {}
        for ahead in range(max(len(old) - i, len(new) - j)):
            if i + ahead < len(old):
                in_old.setdefault(line := old[i + ahead], i + ahead)
                if line in in_new:
                    return i + ahead, in_new[line]
            if j + ahead < len(new):
                in_new.setdefault(line := new[j + ahead], j + ahead)
                if line in in_old:
                    return in_old[line], j + ahead
        return len(old), len(new)


def unified(name: str, before: str, after: str) -> str:
    """If the line endings change, each carriage return is shown as ␍."""
    if before == after:
        return ""
    head, tail = _unchanged_ends(before, after)
    # Line numbers count line feeds only; `splitlines` would also break at a form feed.
    old, new = (text[head : len(text) - tail].split("\n") for text in (before, after))
    for lines in (old, new):
        if last := lines.pop():
            lines.append(last + "\n\\ No newline at end of file")
    diff = "\n".join(
        (f"--- {name}", f"+++ {name}", *_hunks(old, new, before.count("\n", 0, head)), "")
    )
    if "\r" in diff and {line_ending(before), line_ending(after)} == {"\r\n"}:
        return diff.replace("\r\n", "\n").replace("\r", "␍")
    return diff.replace("\r", "␍")


def _unchanged_ends(before: str, after: str) -> tuple[int, int]:
    """How many characters, in whole lines, need not even be split at the start and the end."""
    shorter = min(len(before), len(after))
    head = tail = 0
    while head + _BLOCK <= shorter and after.startswith(before[head : head + _BLOCK], head):
        head += _BLOCK
    while head + tail + _BLOCK <= shorter and after.endswith(
        before[-tail - _BLOCK : len(before) - tail], 0, len(after) - tail
    ):
        tail += _BLOCK
    end = len(before) - tail
    for _ in range(_CONTEXT_LINES + 1):
        head = before.rfind("\n", 0, max(head - 1, 0)) + 1
        end = before.find("\n", end) + 1 or len(before)
    return head, len(before) - end


def _hunks(old: list[str], new: list[str], skipped: int) -> Iterator[str]:
    for group in _Greedy(old, new).get_grouped_opcodes(_CONTEXT_LINES):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{_span(skipped, old_start, old_end)} +{_span(skipped, new_start, new_end)} @@"
        for tag, i1, i2, j1, j2 in group:
            sign = " " if tag == "equal" else "-"
            yield from (sign + line for line in old[i1:i2])
            if tag != "equal":
                yield from ("+" + line for line in new[j1:j2])


def _span(skipped: int, start: int, end: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}"
