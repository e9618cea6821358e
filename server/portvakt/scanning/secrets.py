"""Finds secrets and personal data in UTF-8 bytes."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import re2

from portvakt.scanning import assignments, columns
from portvakt.scanning.patterns import capped, compiled, first_pass, from_utf8
from portvakt.scanning.personal import PERSONAL_DATA
from portvakt_policies.sections.masking import Masking


class Secret(NamedTuple):
    start: int
    end: int
    rule: str


class _Shape(NamedTuple):
    rule: str
    pattern: str
    """Its first group, if it has one, is the value."""
    accepts: Callable[[str], bool]
    hint: str
    """Something simpler that each match holds, for the first pass."""


def _is_issued(value: str) -> bool:
    """Not a run of words, such as the style class `sk-fading-circle-container`."""
    return not re.fullmatch(r"[a-z_.-]*[_.-][a-z]{1,15}|.*(?:xxxxxxxx|XXXXXXXX).*", value)


def _issued(rule: str, prefix: str, rest: str) -> _Shape:
    start = r"(?:^|[^A-Za-z0-9]|\\[nrt]|%\w\w)"  # An escape may stand right before it.
    return _Shape(rule, f"{start}((?:{prefix}){rest})", _is_issued, prefix)


def _is_url_password(value: str) -> bool:
    return value not in ("pass", "pwd") and assignments.is_secret("password", "", value)


_SHAPES = (
    _issued("aws-key", "AKIA|ASIA|ABIA|ACCA", r"[A-Z0-9]{16}\b"),
    _issued("github-token", "gh[pousr]_|github_pat_", r"\w{20,}"),
    _issued("gitlab-token", "gl(?:pat|rt|dt|ptt)-", r"[\w-]{20,}(?:\.\w\w\.\w+)?"),
    _issued("slack-token", "xox[abeprs]-|xapp-", r"[\w-]{10,}"),
    _issued("stripe-key", "[sr]k_(?:live|test)_|whsec_", r"[A-Za-z0-9+/=]{10,}"),
    _issued("google-key", r"AIza|GOCSPX-|ya29\.", r"[\w-]{24,}(?:\.[\w-]{20,})*"),
    _issued("api-key", "sk-", r"[\w-]{20,}"),
    _issued(
        "api-key", "npm_|hf_|gsk_|xai-|r8_|pplx-|do[opr]_v1_|shp(?:at|ss)_", "[A-Za-z0-9]{30,}"
    ),
    _issued(
        "api-key", r"pypi-AgE|hv[sb]\.|dckr_pat_|lin_api_|ntn_|sbp_|ATATT|glsa_", r"[\w=-]{24,}"
    ),
    _issued("api-key", r"SG\.", r"[\w-]{16,}\.[\w-]{16,}"),
    _issued("private-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    _issued("portvakt-token", "pv[ak]_", r"[\w-]{40,}"),
    _issued("jwt", "eyJ", r"[\w-]{8,}\.[\w-]{8,}\.[\w.-]*[\w-]"),
    _Shape(
        "webhook",
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{24,})",
        _is_issued,
        r"hooks\.slack|/api/webhooks/",
    ),
    _Shape(
        "password",
        r"""://[^\s:/"'<>]*:([^\s/"'<>]+)@[\w\[$%{-]""",
        _is_url_password,
        r"://[^\s:/]*:[^\s/]+@",
    ),
    _Shape(
        "token",
        r"""(?:Bearer|(?i:authorization)[\\"':= ]+(?i:basic|bearer|token)) +([\w.~+/-]{8,}=*)""",
        lambda value: assignments.is_secret("token", "", value),
        "Bearer |(?i:authorization)",
    ),
    _Shape("token", r'"auth": ?"([A-Za-z0-9+/]{16,}=*)"', _is_issued, '"auth":'),
    _Shape("token", r"[?&](?:sig|X-Amz-Signature)=([\w%+/=-]{30,})", _is_issued, "sig=|Signature="),
)

_KEY_HEADER = "PRIVATE KEY(?: BLOCK)?-----"
# Between the lines of a key may stand escapes, quotes, comment marks and line numbers.
_GAP = r"""(?:\\[nr]|<br ?/?>|b["']|[^A-Za-z])+?"""
_KEY_BLOCK = (
    rf"BEGIN[A-Z0-9 ]* {_KEY_HEADER}(?:{_GAP}(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*)*"
    rf"((?:{_GAP}[A-Za-z0-9+/=]{{20,}})+(?:(?:{_GAP}[A-Za-z0-9+/=]+){{0,2}}{_GAP}-----END)?)"
)
_KEY_LINE = re.compile(rb"\\[nr]|END\Z|\d+(?=[\s:|])|([A-Za-z0-9+/=]{4,})")


class Finder:
    def __init__(self, settings: Masking) -> None:
        personal = (
            _Shape(kind, *shape) for kind in settings.personal_data for shape in PERSONAL_DATA[kind]
        )
        self._shapes = (*_SHAPES, *personal)
        hints = (shape.hint for shape in self._shapes)
        self._first_pass = first_pass((*hints, _KEY_HEADER, columns.HINT, assignments.ASSIGNMENT))
        self._added = [
            (rule, re2.compile(pattern.encode())) for rule, pattern in settings.patterns.items()
        ]
        self._exceptions = settings.exceptions

    def find(self, data: bytes, name: str) -> list[Secret]:
        """The secrets in `data`, which stands under the key `name`, if any.

        They may overlap. Of two with one span, the first has the better rule name.
        """
        hinted = self._first_pass(data)
        if not (hinted or self._added):
            return []
        found = [
            Secret(*_span(match), rule)
            for rule, pattern in self._added
            for match in capped(pattern.finditer(data))
        ]
        for index in sorted(hinted or ()):
            if index < len(self._shapes):
                found += _shaped(self._shapes[index], data)
            elif index == len(self._shapes):
                found += capped(_key_lines(data))
            else:
                is_table = index == len(self._shapes) + 1
                named = columns.in_columns(data) if is_table else assignments.assigned(data)
                found += (Secret(start, end, rule) for rule, start, end in capped(named))
        if self._exceptions:
            return [secret for secret in found if not self._is_excepted_in(data, secret, name)]
        return found

    def _is_excepted_in(self, data: bytes, secret: Secret, name: str) -> bool:
        before = data[max(0, secret.start - 200) : secret.start]
        key = compiled(r"""([\w.-]+)[\\"'\] \t]*[:=>][\\"' \t]*$""").search(before)
        value = from_utf8(data[secret.start : secret.end])
        return self.is_excepted(secret.rule, key[1].decode() if key else name, value)

    def is_excepted(self, rule: str, name: str, value: str) -> bool:
        return any(
            exception.rule == rule and _fits(exception.name, name) and _fits(exception.value, value)
            for exception in self._exceptions
        )


def _fits(pattern: str | None, text: str) -> bool:
    return pattern is None or bool(re2.fullmatch(pattern.encode(), text.encode(errors="replace")))


def _span(match: re.Match[bytes]) -> tuple[int, int]:
    """Of the first group if that took part, and otherwise of the whole match."""
    return match.span(1 if match.re.groups and match.start(1) >= 0 else 0)


def _shaped(shape: _Shape, data: bytes) -> Iterator[Secret]:
    for match in capped(compiled(shape.pattern).finditer(data)):
        start, end = _span(match)
        if shape.accepts(from_utf8(data[start:end])[:300]):
            yield Secret(start, end, shape.rule)


def _key_lines(data: bytes) -> Iterator[Secret]:
    for block in compiled(_KEY_BLOCK).finditer(data):
        for line in _KEY_LINE.finditer(data, *block.span(1)):
            if line[1]:
                yield Secret(*line.span(), "private-key")
