"""Reads an expression and works it out as it goes. Errors give a position, never the text.

sum      = product (("+" | "-") product)*
product  = signed (("*" | "/" | "//" | "%") signed)*
signed   = ("+" | "-") signed | atom ["!"] [("**" | "^") signed]
atom     = NUMBER | CONSTANT | FUNCTION "(" sum ("," sum)* ")" | "(" sum ")"
"""

import re
from fractions import Fraction

from portvakt_policies.errors import InvalidError
from portvakt_tools.calculator import numbers
from portvakt_tools.calculator.functions import CONSTANTS, FUNCTIONS
from portvakt_tools.calculator.numbers import Number

_DEEPEST = 50
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(rf"(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e([-+]?[0-9]+))?")
_TOKEN = re.compile(rf"{_NUMBER.pattern}|[a-z][a-z0-9]*|\*\*|//|\S")
_TYPOGRAPHY = str.maketrans("×·⋅÷−–", "***/--")
# "15% - 3" would otherwise pass as a remainder, and "sum(1,000)" as two numbers.
_PERCENTAGE = re.compile(r"[0-9]%\s+[-+]|%\s*(?:$|[*/)]|of)")
_GROUPED_DIGITS = re.compile(r"[0-9],0[0-9]")
_COMMAS = "Write numbers like 1234.5, without commas or spaces."

_SUMS = {"+": numbers.add, "-": numbers.subtract}
_PRODUCTS = {
    "*": numbers.multiply,
    "/": numbers.divide,
    "//": numbers.floor_divide,
    "%": numbers.remainder,
}


def calculate(expression: str) -> str:
    return numbers.show(evaluate(expression))


def evaluate(expression: str) -> Number:
    text = expression.lower().translate(_TYPOGRAPHY)
    if _PERCENTAGE.search(text):
        raise numbers.refusal("% is the remainder. Write a percentage as 0.15 or 15/100.")
    if _GROUPED_DIGITS.search(text):
        raise numbers.refusal(f"a comma only separates arguments. {_COMMAS}")
    reader = _Reader(text)
    value = reader.sum(0)
    reader.expect("", f"an operator. Multiply with *. {_COMMAS}")
    return value


class _Reader:
    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.finditer(text)
        self._token, self._where = "", ""
        self._take()

    def _take(self) -> str:
        taken, match = self._token, next(self._tokens, None)
        self._token = match[0] if match else ""
        self._where = f"character {match.start() + 1}" if match else "the end"
        return taken

    def _expected(self, what: str) -> InvalidError:
        return numbers.refusal(f"at {self._where}, expected {what}")

    def expect(self, token: str, what: str) -> None:
        if self._token != token:
            raise self._expected(what)
        self._take()

    def sum(self, depth: int) -> Number:
        value = self._product(depth)
        while self._token in _SUMS:
            value = _SUMS[self._take()](value, self._product(depth))
        return value

    def _product(self, depth: int) -> Number:
        value = self._signed(depth)
        while self._token in _PRODUCTS:
            value = _PRODUCTS[self._take()](value, self._signed(depth))
        return value

    def _signed(self, depth: int) -> Number:
        if depth > _DEEPEST:
            raise numbers.refusal(f"it is nested over {_DEEPEST} deep. Work it out in parts.")
        if self._token in _SUMS:
            return _SUMS[self._take()](numbers.ZERO, self._signed(depth + 1))
        value = self._atom(depth + 1)
        if self._token == "!":
            self._take()
            value = _call("factorial", [value])
        if self._token in ("**", "^"):
            self._take()
            value = numbers.power(value, self._signed(depth + 1))
        return value

    def _atom(self, depth: int) -> Number:
        if match := _NUMBER.fullmatch(self._token):
            if abs(int(match[1] or 0)) > numbers.MOST_DIGITS:
                raise numbers.too_large()
            return numbers.between(Fraction(self._take()))
        if self._token in CONSTANTS:
            return CONSTANTS[self._take()]
        name = self._take() if self._token in FUNCTIONS else ""
        known = ", ".join(["pi", "e", *FUNCTIONS])
        self.expect("(", '"(".' if name else f'a number, "(" or one of: {known}.')
        values = [self.sum(depth)]
        while name and self._token == ",":
            self._take()
            values.append(self.sum(depth))
        self.expect(")", 'an operator or ")".')
        return _call(name, values) if name else values[0]


def _call(name: str, values: list[Number]) -> Number:
    fewest, most, function = FUNCTIONS[name]
    if not fewest <= len(values) <= most:
        count = str(most) if fewest == most else f"{fewest} to {most}"
        raise numbers.refusal(f"{name} takes {count} argument(s), not {len(values)}.")
    return function(*values)
