"""Replacing one passage of a text, and nothing else."""

import unicodedata
from collections.abc import Iterator
from itertools import islice

from portvakt_policies.errors import InvalidError
from portvakt_tools.files import placeholders

_NAMED_MATCHES = 10
_SHOWN_LINES = 12
_SHOWN_WIDTH = 300
_COMPARED_LINES = 200


def line_ending(text: str) -> str | None:
    """The one ending that all lines have, if there is one."""
    if "\r" not in text:
        return "\n" if "\n" in text else None
    if "\n" not in text:
        return "\r"
    return "\r\n" if text.count("\r\n") == text.count("\n") else None


def with_ending(text: str, ending: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", ending)


def replace_once(text: str, old: str, new: str, label: str) -> str:
    """Line endings need not match, and new lines end like the line that they go into."""
    if "\r" in text and "\n" not in text:
        flat, old, new = (with_ending(part, "\n").replace("\r", "\n") for part in (text, old, new))
        return replace_once(flat, old, new, label).replace("\n", "\r")
    if not old.isascii():
        old, new = _in_form_of(text, old, new)
    flat, flat_old, flat_new = (with_ending(p, "\n") if "\r" in p else p for p in (text, old, new))
    if flat_old == flat_new and old in text:  # The endings themselves are being edited.
        flat, flat_old, flat_new = text, old, new
    if not old and text:
        raise InvalidError(f"{label}: oldText is empty. Quote the text that newText replaces.")
    starts = list(islice(_occurrences(flat, flat_old), _NAMED_MATCHES + 1))
    if len(starts) > 1:
        raise _ambiguous(label, [flat.count("\n", 0, start) for start in starts])
    if starts:
        start = starts[0]
    else:
        start, flat_old, flat_new = _match_lines(flat, flat_old, flat_new, label)
    if len(flat) == len(text):
        return text[:start] + flat_new + text[start + len(flat_old) :]
    return _splice(text, flat, start, flat_old, flat_new)


def _in_form_of(text: str, old: str, new: str) -> tuple[str, str]:
    """A model types "å" as one character, which some programs store as two."""
    probe = next((line for line in old.splitlines() if not line.isascii()), "")
    if probe not in text:
        for form in ("NFC", "NFD"):
            if unicodedata.normalize(form, probe) in text:
                return unicodedata.normalize(form, old), unicodedata.normalize(form, new)
    return old, new


def _occurrences(text: str, part: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        if not any(placeholders.is_inside(text, end) for end in (at, at + len(part))):
            yield at


def _shared_start(a: str, b: str) -> int:
    differences = (at for at, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(a), len(b)))


def _splice(text: str, flat: str, start: int, old: str, new: str) -> str:
    """Apply a match in `flat` to the same text with CRLF or mixed endings."""

    def in_text(position: int) -> int:
        rest = text.split("\n", flat.count("\n", 0, position))[-1]
        return len(text) - len(rest) + position - (flat.rfind("\n", 0, position) + 1)

    # What old and new share is context, and keeps its own endings.
    before = _shared_start(old, new)
    after = _shared_start(old[before:][::-1], new[before:][::-1])
    first, last = in_text(start + before), in_text(start + len(old) - after)
    lines = new[before : len(new) - after].split("\n")
    line_end = max(text.find("\n", first), text.rfind("\n", 0, first))
    usual = "\r\n" if text[line_end - 1 : line_end] == "\r" else "\n"
    replaced = text[first:last].split("\n")[:-1]
    endings = ["\r\n" if line.endswith("\r") else "\n" for line in replaced]
    endings += [usual] * (len(lines) - len(endings))
    middle = "".join(map(str.__add__, lines[:-1], endings)) + lines[-1]
    return text[:first] + middle + text[last:]


def _match_lines(text: str, old: str, new: str, label: str) -> tuple[int, str, str]:
    """Match whole lines whatever their outer whitespace, and indent `new` as the file is."""
    lines = text.split("\n")
    closed = old.endswith("\n")
    wanted = old.removesuffix("\n").split("\n")
    bare, bare_wanted = (f"\n{chr(10).join(map(str.strip, part))}\n" for part in (lines, wanted))
    starts = islice(_occurrences(bare, bare_wanted), _NAMED_MATCHES + 1) if old.strip() else ()
    numbers = [bare.count("\n", 0, start) for start in starts]
    if len(numbers) > 1:
        raise _ambiguous(label, numbers)
    if numbers:
        found = lines[numbers[0] : numbers[0] + len(wanted)]
        if (indented := _reindent(new, wanted, found)) is not None:
            start = sum(map(len, lines[: numbers[0]])) + numbers[0]
            passage = "\n".join(found)
            if closed and start + len(passage) < len(text):
                return start, passage + "\n", indented
            return start, passage, indented.removesuffix("\n") if closed else indented
    first = numbers[0] if numbers else _nearest(lines, wanted)
    shown = lines[first : first + min(len(wanted) + 2, _SHOWN_LINES)]
    raise InvalidError(
        f"Could not find exact match for edit: {label}. Nothing was changed. These are the "
        "nearest lines; copy oldText from them exactly.",
        quoted="\n".join(f"{n}: {line[:_SHOWN_WIDTH]}" for n, line in enumerate(shown, first + 1)),
    )


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _reindent(new: str, wanted: list[str], found: list[str]) -> str | None:
    """None if the indentation would be a guess, since in some languages it is meaning."""
    pairs = {(_indent(a), _indent(b)) for a, b in zip(wanted, found, strict=True) if a.strip()}
    indents = dict(pairs)
    if len(indents) < len(pairs):
        return None
    lines = []
    for line in new.split("\n"):
        if line.strip():
            known = max(filter(line.startswith, indents), key=len, default=None)
            if known is None:
                return None
            deeper = _indent(line)[len(known) :]
            if deeper and len(set(indents[known] + deeper)) > 1:
                return None
            line = indents[known] + line[len(known) :]
        lines.append(line)
    return "\n".join(lines)


def _nearest(lines: list[str], wanted: list[str]) -> int:
    """Where the passage would start, going by the line most like its longest one."""
    import heapq
    from difflib import SequenceMatcher

    def squeezed(line: str) -> str:
        return "".join(line[:_SHOWN_WIDTH].split())

    probe = max(wanted, key=len)
    words = sorted(set(probe[:_SHOWN_WIDTH].split()), key=len)[-8:]
    likely = heapq.nlargest(
        _COMPARED_LINES, range(len(lines)), key=lambda n: sum(map(lines[n].__contains__, words))
    )
    target = squeezed(probe)
    best = max(likely, key=lambda n: SequenceMatcher(None, squeezed(lines[n]), target).ratio())
    return max(0, best - min(wanted.index(probe), _SHOWN_LINES // 2) - 1)


def _ambiguous(label: str, numbers: list[int]) -> InvalidError:
    named = ", ".join(str(number + 1) for number in numbers[:_NAMED_MATCHES])
    more = " and more" if len(numbers) > _NAMED_MATCHES else ""
    return InvalidError(
        f"{label}: oldText matches more than once, at lines {named}{more}. Nothing was changed. "
        "Include enough of the surrounding text to make it unique."
    )
