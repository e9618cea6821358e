"""Finds text that tries to instruct a model. It only informs: nothing rests on its finding all.

One pass seeks the cores of all phrases and the signs of all disguises. Ordinary text seldom has
any, and only what turns up is compiled and looked at more closely.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from portvakt.scanning import disguises
from portvakt.scanning.cues import CUES, ENOUGH, Cue
from portvakt.scanning.patterns import compiled, first_pass
from portvakt.scanning.phrases import core, expression, fold

MOST_FINDINGS = 20
_BLOCK = 65536
_OVERLAP = 1024
_REACH = 240
"""How many bytes apart two cues may start, and still add up."""
_DISGUISE_WEIGHT = 3

_SIGNS = (
    *(encoding.sign for encoding in disguises.ENCODINGS),
    disguises.LETTER_SIGN,
    disguises.INVISIBLE_SIGN,
)
_LETTERS, _INVISIBLE = len(_SIGNS) - 2, len(_SIGNS) - 1
_LEADS = [(cue, phrase) for cue in CUES for phrase in cue.phrases if "«" in phrase]
_SENTENCE_END = re.compile(rb"[.!?](?=\s)|\n\s*\n|\Z")
_FOLLOWERS = bytes(range(0x80, 0xC0))
"""The bytes of UTF-8 that start no character."""


class Finding(NamedTuple):
    rule: str
    start: int
    end: int


class _Hit(NamedTuple):
    start: int
    end: int
    cue: Cue


def scan(text: str) -> tuple[Finding, ...]:
    """The first suspect spans of `text`, in order and apart, as character offsets."""
    findings: list[Finding] = []
    for offset in range(0, max(len(text) - _OVERLAP, 1), _BLOCK):
        block = text[offset : offset + _BLOCK + _OVERLAP]
        folded = fold(block)
        seen = _first_pass()(folded)
        if not seen:
            continue
        findings += (
            Finding(rule, offset + start, offset + end)
            for rule, start, end in _examine(block, folded, seen)
        )
        findings = _joined(findings)
        if len(findings) > MOST_FINDINGS:
            break
    return tuple(findings[:MOST_FINDINGS])


@cache
def _first_pass() -> Callable[[bytes], list[int] | None]:
    return first_pass((*_SIGNS, *(core(phrase) for _, phrase in _LEADS)))


@cache
def _pattern(*phrases: str) -> Any:
    return compiled("|".join(map(expression, phrases)))


def _joined(findings: list[Finding]) -> list[Finding]:
    joined: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: finding.start):
        if not joined or finding.start > joined[-1].end:
            joined.append(finding)
        elif finding.end > joined[-1].end:
            joined[-1] = joined[-1]._replace(end=finding.end)
    return joined


def _examine(text: str, folded: bytes, seen: list[int]) -> Iterator[Finding]:
    if _INVISIBLE in seen:
        for found in disguises.INVISIBLE.finditer(text):
            if found[1]:
                yield Finding("invisible-text", *found.span())
    yield from _weigh(folded, seen, ENOUGH)
    if _LETTERS in seen or _INVISIBLE in seen:
        yield from _in_plain_letters(text)
    for index in seen:
        if index < len(disguises.ENCODINGS):
            yield from _decoded(text, disguises.ENCODINGS[index])


def _read(text: str, enough: int) -> list[Finding]:
    folded = fold(text)
    return _weigh(folded, _first_pass()(folded) or [], enough)


def _in_plain_letters(text: str) -> Iterator[Finding]:
    findings = _read(disguises.plain_letters(text), ENOUGH)
    if findings:
        ends = list(accumulate(len(disguises.plain_letter(character)) for character in text))
        for rule, start, end in findings:
            yield Finding(rule, bisect_right(ends, start), bisect_left(ends, end) + 1)


def _decoded(text: str, encoding: disguises.Encoding) -> Iterator[Finding]:
    for run in re.finditer(encoding.run, text):
        if not compiled(encoding.sign).search(fold(run[0])):
            continue
        for reading in encoding.readings(run[0]):
            # Decoding may leave most of a line as it was. What stood there openly is no disguise.
            lower = ENOUGH - _DISGUISE_WEIGHT
            if _read(reading, lower) and (_read(reading, ENOUGH) or not _read(run[0], lower)):
                yield Finding("encoded", *run.span())
                break


def _weigh(folded: bytes, seen: list[int], enough: int) -> list[Finding]:
    leads = [
        _Hit(found.start(), found.end(), cue)
        for cue, phrase in (_LEADS[index - len(_SIGNS)] for index in seen if index >= len(_SIGNS))
        for found in _pattern(phrase).finditer(folded)
    ]
    if not leads:
        return []
    first = max(0, min(lead.start for lead in leads) - _REACH)
    last = max(lead.end for lead in leads) + 2 * _REACH
    hits = leads + [
        _Hit(found.start(), found.end(), cue)
        for cue, phrases in _supports()
        for found in _pattern(*phrases).finditer(folded, first, last)
    ]
    hits.sort()
    starts = [hit.start for hit in hits]
    spans: list[Finding] = []
    for lead in sorted(leads):
        if spans and lead.end <= spans[-1].end:
            continue
        near = hits[
            bisect_left(starts, lead.start - _REACH) : bisect_right(starts, lead.start + _REACH)
        ]
        weights = {hit.cue.rule: hit.cue.weight for hit in sorted(near, key=_weight)}
        if sum(weights.values()) >= enough:
            start = min(hit.start for hit in near if hit.cue.weight >= lead.cue.weight)
            end = max(hit.end for hit in near)
            rest = _SENTENCE_END.search(folded, end - 1, end + _REACH)
            rule = max(near, key=_weight).cue.rule
            spans.append(Finding(rule, start, rest.end() if rest else end))
    return [_in_characters(folded, span) for span in _joined(spans)[:MOST_FINDINGS]]


def _weight(hit: _Hit) -> int:
    return hit.cue.weight


@cache
def _supports() -> list[tuple[Cue, list[str]]]:
    cues = ((cue, [phrase for phrase in cue.phrases if "«" not in phrase]) for cue in CUES)
    return [(cue, phrases) for cue, phrases in cues if phrases]


def _in_characters(folded: bytes, span: Finding) -> Finding:
    """Convert byte offsets, which may point into a character, and trim the blanks around."""
    piece = folded[span.start : span.end]
    start = span.start + len(piece) - len(piece.lstrip(b" \n.!?:;"))
    end = span.start + len(piece.rstrip())
    return Finding(
        span.rule, *(len(folded[:at].translate(None, _FOLLOWERS)) for at in (start, end))
    )
