"""The kinds of personal data that a policy can mask. Check digits keep ordinary numbers out."""

import re
from collections.abc import Callable
from operator import mul


def _digits(value: str) -> list[int]:
    return [int(digit) for digit in re.findall("[0-9]", value)]


def _passes_luhn(digits: list[int]) -> bool:
    doubled = (sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
    return (sum(digits[::-2]) + sum(doubled)) % 10 == 0


def _is_iban(value: str) -> bool:
    """ISO 13616: the number, with its first four characters moved last, is 1 modulo 97."""
    packed = value.replace(" ", "")
    return int("".join(str(int(letter, 36)) for letter in packed[4:] + packed[:4])) % 97 == 1


def _is_norwegian_id(value: str) -> bool:
    weights = ((3, 7, 6, 1, 8, 9, 4, 5, 2, 1), (5, 4, 3, 2, 7, 6, 5, 4, 3, 2, 1))
    return all(sum(map(mul, row, _digits(value))) % 11 == 0 for row in weights)


_EMAIL = r"(?:[\w.%+-]|\xc3[\x80-\xbf])+@(?:(?:[\w-]|\xc3[\x80-\xbf])+\.)+[A-Za-z]{2,}"
_PHONE = r"\+[1-9](?:[ ()-]{0,2}\d){7,14}\b"
_NAMED_PHONE = r"""(?i:phone|tel|tlf|telefon|mobile?)["'.:= ]+(\(?\d(?:[ ()-]{0,2}\d){6,11})\b"""
_CARD = r"\b[2-6]\d{3}(?:[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|[ -]?\d{6}[ -]?\d{5})\b"
_IBAN = r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2}(?: ?[A-Z0-9]{0,3}\d){1,6}\b"
_NORWEGIAN_ID = r"\b[0-7]\d[01]\d{3} ?\d{5}\b"
_SWEDISH_ID = r"\b(?:19|20)?\d\d[01]\d[0-36-9]\d[+-]?\d{4}\b"
_AMERICAN_ID = r"\b[0-8]\d\d-\d\d-\d{4}\b"

# Kind: (pattern, check, hint for the first pass).
PERSONAL_DATA: dict[str, tuple[tuple[str, Callable[[str], bool], str], ...]] = {
    "email": ((_EMAIL, bool, "@"),),
    "phone": ((_PHONE, bool, r"\+[1-9]"), (_NAMED_PHONE, bool, _NAMED_PHONE)),
    "card": ((_CARD, lambda value: _passes_luhn(_digits(value)), r"\d{4}[ -]?\d{4}"),),
    "iban": ((_IBAN, _is_iban, r"[A-Z]{2}\d\d"),),
    "national-id": (
        (_NORWEGIAN_ID, _is_norwegian_id, r"\d{6}"),
        (_SWEDISH_ID, lambda value: _passes_luhn(_digits(value)[-10:]), r"\d{6}"),
        (_AMERICAN_ID, bool, r"\d-\d\d-\d{4}"),
    ),
}
