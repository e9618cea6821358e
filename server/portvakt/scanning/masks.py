"""Swaps secrets for stable placeholders, and back.

Nothing is stored. A placeholder is explained by masking the file's present text again.
"""

import hmac
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, count

from portvakt.scanning import assignments
from portvakt.scanning.patterns import capped, from_utf8, utf8
from portvakt.scanning.repeats import SHORTEST, occurrences
from portvakt.scanning.secrets import Finder, Secret
from portvakt_policies.errors import DeniedError
from portvakt_policies.placeholders import PATTERN, PREFIX
from portvakt_policies.sections.masking import Masking

_PLACEHOLDER = re.compile(PATTERN.encode())
_LINE = re.compile(rb"[^\r\n]+")
_REPEAT = "repeated"
"""The rule of a value that is masked only because it is a secret elsewhere in the text."""
_SHORTEST_FIND = len("a@b.no")
_ROUNDS = 4


def has_placeholder(text: str) -> bool:
    return PREFIX in text and _PLACEHOLDER.search(utf8(text)) is not None


class Masker:
    has_placeholder = staticmethod(has_placeholder)

    def __init__(self, key: bytes, settings: Masking) -> None:
        self._key = key
        self._settings = settings
        self._fields = {name.casefold() for name in settings.customer_fields}

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._settings)

    def mask(self, text: str) -> str:
        """The text with each secret replaced, or the same object. Lines are kept."""
        return self._mask(text, "")

    def _mask(self, text: str, name: str) -> str:
        if len(text) < _SHORTEST_FIND and not self._settings.patterns:
            return text
        data = utf8(text)
        secrets = self._secrets(data, name)
        if not secrets:
            return text
        return from_utf8(_replace(data, secrets, self._placeholders(data, secrets)))

    def mask_value(self, name: str, value: str) -> str:
        """Mask a string that stands under the key `name`, as in a JSON object."""
        if self._fields and name.casefold() in self._fields:
            return self.field(name, value)
        rule = assignments.rule_for(name[-100:])
        if name.lower() in ("authorization", "cookie", "set-cookie"):
            rule = "secret"
        if (
            rule
            and assignments.is_secret(rule, name, value)
            and not self._finder.is_excepted(rule, name, value)
        ):
            return self._whole(rule, value)
        return self._mask(value, name)

    def mask_number(self, name: str, value: float) -> float | str:
        """A placeholder for a number under the key of a secret, and otherwise the number."""
        if isinstance(value, bool) or not (
            name.casefold() in self._fields or assignments.is_secret_number(name, str(value))
        ):
            return value
        masked = self.mask_value(name, str(value))
        return value if masked == str(value) else masked

    def field(self, name: str, value: str) -> str:
        """A placeholder if the policy masks this customer field, and otherwise the value."""
        if name.casefold() not in self._fields:
            return value
        return self._whole(re.sub("[^a-z0-9]", "-", name.lower())[:40], value)

    def restore(self, text: str, present: str) -> str:
        """Put back the secrets of a file's `present` text in the `text` that will replace it."""
        if not has_placeholder(text):
            return text
        old, new = utf8(present), utf8(text)
        secrets = self._secrets(old)
        values = {
            placeholder: old[secret.start : secret.end]
            for secret, placeholder in zip(secrets, self._placeholders(old, secrets), strict=True)
        }
        literal = set(_PLACEHOLDER.findall(old))
        places = [found for found in _PLACEHOLDER.finditer(new) if found[0] not in literal]
        for place in places:
            if place[0] not in values:
                raise DeniedError(
                    f"{place[0].decode()} stands for no value in this file. A masked value cannot "
                    "be copied between files. If the file has changed, read it again.",
                    rule="masking",
                )
        spans = [Secret(*place.span(), "") for place in places]
        restored = _replace(new, spans, (values[place[0]] for place in places))

        # Judged by position, not by searching for values, so a refusal confirms no guess.
        hidden = {(start, end): rule for start, end, rule in self._secrets(restored)}
        repeats = Counter(old[start:end] for start, end, rule in secrets if rule == _REPEAT)
        shift = 0
        for place in places:
            value, start = values[place[0]], place.start() + shift
            shift += len(value) - len(place[0])
            rule = hidden.get((start, start + len(value)))
            repeats[value] -= rule == _REPEAT
            if rule is None or repeats[value] < 0:
                raise DeniedError(
                    f"After this change the value behind {place[0].decode()} would be altered or "
                    "readable. Keep its name and quotes, and join nothing to it, or remove it.",
                    rule="masking",
                )
        return from_utf8(restored)

    def _secrets(self, data: bytes, name: str = "") -> list[Secret]:
        """What to mask, in order and apart."""
        found = self._finder.find(data, name)
        if not found:
            return found
        secrets = _tidy(data, found)
        secrets = _tidy(data, [*secrets, *_repeats(data, secrets)])
        # A placeholder changes how its neighbours read. Masking twice must find no more.
        for _ in range(_ROUNDS if secrets else 0):
            placeholders = self._placeholders(data, secrets)
            masked = _replace(data, secrets, placeholders)
            more = _tidy(masked, self._finder.find(masked, name))
            if not more:
                break
            growth = (
                len(new) - (old.end - old.start)
                for old, new in zip(secrets, placeholders, strict=True)
            )
            shifts = [0, *accumulate(growth)]
            ends = [secret.end + shift for secret, shift in zip(secrets, shifts[1:], strict=True)]
            for start, end, rule in more:
                shift = shifts[bisect_right(ends, start)]
                secrets.append(Secret(start - shift, end - shift, rule))
            secrets = _tidy(data, [*secrets, *_repeats(data, secrets)])
        return secrets

    def _placeholders(self, data: bytes, secrets: list[Secret]) -> list[bytes]:
        taken = set(_PLACEHOLDER.findall(data))
        rules = {data[start:end]: rule for start, end, rule in secrets if rule != _REPEAT}
        return [
            self._placeholder(rules.get(data[start:end], rule), data[start:end], taken)
            for start, end, rule in secrets
        ]

    def _placeholder(self, rule: str, value: bytes, taken: Container[bytes] = ()) -> bytes:
        """If a text quotes its own secret's placeholder, the secret gets another."""
        prefix = f"{PREFIX}{rule.replace('_', '-')}_".encode()
        digests = (hmac.digest(self._key, b"%d:%b" % (n, value), "sha256") for n in count())
        names = (prefix + digest[:8].hex().encode() for digest in digests)
        return next(name for name in names if name not in taken)

    def _whole(self, rule: str, value: str) -> str:
        def replace(line: re.Match[bytes]) -> bytes:
            return line[0] if _PLACEHOLDER.fullmatch(line[0]) else self._placeholder(rule, line[0])

        masked = from_utf8(_LINE.sub(replace, utf8(value)))
        return value if masked == value else masked


def _replace(data: bytes, spans: list[Secret], replacements: Iterable[bytes]) -> bytes:
    parts: list[bytes] = []
    done = 0
    for span, replacement in zip(spans, replacements, strict=True):
        parts += data[done : span.start], replacement
        done = span.end
    return b"".join((*parts, data[done:]))


def _tidy(data: bytes, found: list[Secret]) -> list[Secret]:
    """Sort, leave placeholders alone, join what overlaps and split at line ends."""
    taken = [match.span() for match in _PLACEHOLDER.finditer(data)] if found else []
    ends = [end for _, end in taken]
    joined: list[Secret] = []
    for secret in sorted(found, key=lambda secret: (secret.start, -secret.end)):
        following = bisect_right(ends, secret.start)
        if secret.start >= secret.end or (
            following < len(taken) and taken[following][0] < secret.end
        ):
            continue
        if not joined or secret.start >= joined[-1].end:
            joined.append(secret)
        elif secret.end > joined[-1].end:
            joined[-1] = joined[-1]._replace(end=secret.end)
    return [
        Secret(*line.span(), rule)
        for start, end, rule in joined
        for line in _LINE.finditer(data, start, end)
    ]


def _repeats(data: bytes, secrets: list[Secret]) -> Iterator[Secret]:
    """Other places that hold these values. A plain word, such as `postgres`, is left there."""
    values = {data[start:end] for start, end, _ in secrets if SHORTEST <= end - start <= 200}
    telling = {value for value in values if len(value) >= 16 or not value.isalpha()}
    return (Secret(start, end, _REPEAT) for start, end in capped(occurrences(data, telling)))
