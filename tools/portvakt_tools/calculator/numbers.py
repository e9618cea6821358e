"""Numbers held between two fractions, which are equal as long as the number is exact.

Carrying both bounds through every step means that no digit is shown unless it is certain.
"""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

from portvakt_policies.errors import InvalidError

MOST_DIGITS = 4000
_MOST_BITS = math.ceil(MOST_DIGITS * math.log2(10))
_LARGEST = 10**MOST_DIGITS
_WORKING_DIGITS = 60
_DOWN = Context(_WORKING_DIGITS, ROUND_FLOOR)
_UP = Context(_WORKING_DIGITS, ROUND_CEILING)
_NEAREST = Context(_WORKING_DIGITS)
_SHOWN = Context(20)
_READABLE_FRACTION_BITS = 333  # 100 digits.


class Number(NamedTuple):
    low: Fraction
    high: Fraction

    @property
    def is_exact(self) -> bool:
        return self.low == self.high


ZERO = Number(Fraction(0), Fraction(0))


def refusal(reason: str) -> InvalidError:
    return InvalidError(f"expression: {reason}")


def too_large() -> InvalidError:
    return refusal(f"a number is too large or small: over {MOST_DIGITS} digits. Use logarithms.")


def _uncertain() -> InvalidError:
    return refusal("rounding along the way leaves the result uncertain. Simplify the expression.")


def _decimal(value: Fraction, context: Context) -> Decimal:
    return context.divide(value.numerator, value.denominator)


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def between(*values: Fraction | int) -> Number:
    """Every result passes through here, which keeps all numbers small enough to be quick."""
    low, high = Fraction(min(values)), Fraction(max(values))
    if low == high and _bits(low) < _MOST_BITS:
        return Number(low, high)
    largest = max(-low, high)
    if largest >= _LARGEST or largest * _LARGEST < 1:
        raise too_large()
    if low == high and low.denominator == 1:
        return Number(low, high)
    return Number(Fraction(_decimal(low, _DOWN)), Fraction(_decimal(high, _UP)))


def whole(number: Number) -> int:
    if not number.is_exact or number.low.denominator != 1:
        raise refusal("factorial, gcd, lcm and the places of round need whole numbers.")
    return number.low.numerator


def negate(a: Number) -> Number:
    return Number(-a.high, -a.low)


def add(a: Number, b: Number) -> Number:
    return between(a.low + b.low, a.high + b.high)


def subtract(a: Number, b: Number) -> Number:
    return add(a, negate(b))


def multiply(a: Number, b: Number) -> Number:
    return between(*(x * y for x in set(a) for y in set(b)))


def _quotients(a: Number, b: Number) -> list[Fraction]:
    if b.low <= 0 <= b.high:
        raise refusal("division by zero has no result. Check the divisor.")
    return [x / y for x in set(a) for y in set(b)]


def divide(a: Number, b: Number) -> Number:
    return between(*_quotients(a, b))


def floor_divide(a: Number, b: Number) -> Number:
    return between(*map(math.floor, _quotients(a, b)))


def remainder(a: Number, b: Number) -> Number:
    quotient = floor_divide(a, b)
    return between(*(x - y * times for x in set(a) for y in set(b) for times in set(quotient)))


def _rising(function: Callable[[Decimal], Decimal], a: Number) -> Number:
    """`decimal` rounds exp and ln correctly, so one step outwards is a safe bound."""
    low, high = function(_decimal(a.low, _DOWN)), function(_decimal(a.high, _UP))
    return between(
        Fraction(low and _NEAREST.next_minus(low)), Fraction(high and _NEAREST.next_plus(high))
    )


def exp(a: Number) -> Number:
    if max(-a.low, a.high) > MOST_DIGITS * math.log(10):
        raise too_large()
    return between(1) if a == ZERO else _rising(_NEAREST.exp, a)


def ln(a: Number) -> Number:
    if a.low <= 0:
        raise refusal("a logarithm needs a number above zero.")
    return _rising(_NEAREST.ln, a)


def power(base: Number, exponent: Number) -> Number:
    if base == ZERO and exponent != ZERO:
        return base if exponent.low > 0 else divide(between(1), base)
    if exponent.is_exact and exponent.low.denominator == 1:
        return _whole_power(base, exponent.low.numerator)
    if base.high < 0:
        raise refusal("a root or fractional power of a negative number is not supported.")
    if base.low <= 0:
        raise _uncertain()
    if base.is_exact and exponent.is_exact:
        top, bottom = (_root(n, exponent.low.denominator) for n in base.low.as_integer_ratio())
        if top and bottom:
            return _whole_power(between(Fraction(top, bottom)), exponent.low.numerator)
    return exp(multiply(ln(base), exponent))


def _whole_power(base: Number, exponent: int) -> Number:
    if exponent < 0:
        return _whole_power(divide(between(1), base), -exponent)
    if (max(map(_bits, base)) - 1) * exponent <= _MOST_BITS:
        crosses_zero = [0] if exponent and base.low < 0 < base.high else []
        return between(*(bound**exponent for bound in set(base)), *crosses_zero)
    if base.low <= 0 <= base.high:
        raise _uncertain()
    # Too long to hold exactly, though perhaps of modest size, like daily compound interest.
    size = exp(multiply(ln(negate(base) if base.low < 0 else base), between(exponent)))
    return negate(size) if base.low < 0 and exponent % 2 else size


def _root(number: int, degree: int) -> int | None:
    """The root if it is whole, by Newton's method from just above it."""
    if degree >= number.bit_length():
        return 1 if number == 1 else None
    bits = math.log2(number) / degree
    shift = max(0, int(bits) - 30)
    root: int = (int(2 ** (bits - shift)) + 2) << shift
    while (better := ((degree - 1) * root + number // root ** (degree - 1)) // degree) < root:
        root = better
    return root if root**degree == number else None


def show(number: Number) -> str:
    low, high = (_decimal(bound, _SHOWN) for bound in number)
    if number.is_exact:
        value = number.low
        if pow(10, value.denominator.bit_length(), value.denominator) == 0:  # The decimals end.
            return f"{_decimal(value, Context(2 * _MOST_BITS)):f}"
        if _bits(value) <= _READABLE_FRACTION_BITS:
            return f"{value} ≈ {low} (the fraction is exact; the decimal is rounded)"
    if low == high:
        return f"{low} (rounded to {_SHOWN.prec} significant digits)"
    if max(-number.low, number.high) < Fraction(1, 10**40):
        return "0 (rounded to 40 decimal places)"
    raise _uncertain()
