"""The named functions and constants."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce

from portvakt_tools.calculator import numbers
from portvakt_tools.calculator.numbers import ZERO, Number, between, whole

_PI_ROUNDED_DOWN = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
_PI = between(_PI_ROUNDED_DOWN, _PI_ROUNDED_DOWN + Fraction(1, 10**59))
_HALF = Fraction(1, 2)
_ONE, _E = between(1), numbers.exp(between(1))
_LARGEST_FACTORIAL = 1500


def _abs(a: Number) -> Number:
    return between(max(a.low, -a.high, ZERO.low), max(-a.low, a.high))


def _round(a: Number, places: Number | None = None) -> Number:
    """Halves go away from zero, as in commerce."""
    digits = whole(places) if places else 0
    if abs(digits) > numbers.MOST_DIGITS:
        raise numbers.too_large()
    unit = Fraction(10) ** -digits
    return between(*(math.floor(abs(x) / unit + _HALF) * (unit if x > 0 else -unit) for x in a))


def _factorial(a: Number) -> Number:
    if whole(a) < 0:
        raise numbers.refusal("factorial needs a number that is not negative.")
    if whole(a) > _LARGEST_FACTORIAL:
        raise numbers.too_large()
    return between(math.factorial(whole(a)))


def _lcm(a: Number, b: Number) -> Number:
    return between(math.lcm(whole(a), whole(b)))


def _log(a: Number, base: Number = _E) -> Number:
    result = numbers.divide(numbers.ln(a), numbers.ln(base))
    guess = math.floor(result.high)
    if a.is_exact and guess >= result.low and numbers.power(base, between(guess)) == a:
        return between(guess)
    return result


def _sin(a: Number) -> Number:
    if a == ZERO:
        return a
    turns = between(2 * round(a.low / (2 * _PI.low)))
    low, high = numbers.subtract(a, numbers.multiply(turns, _PI))
    if high - low > 1:
        return between(-1, 1)
    # Taylor's series in fixed point. The sine moves no faster than its argument.
    scale = 10**70
    x = total = term = int(low * scale)
    for n in range(2, 100, 2):
        term = -term * x * x // (n * (n + 1) * scale * scale)
        total += term
    error = high - low + Fraction(1, 10**65)
    return between(Fraction(total, scale) - error, Fraction(total, scale) + error)


def _cos(a: Number) -> Number:
    return _ONE if a == ZERO else _sin(numbers.add(a, numbers.divide(_PI, between(2))))


CONSTANTS = {"pi": _PI, "π": _PI, "e": _E}

_ANY = 1000
FUNCTIONS: dict[str, tuple[int, int, Callable[..., Number]]] = {
    "abs": (1, 1, _abs),
    "round": (1, 2, _round),
    "floor": (1, 1, lambda a: between(*map(math.floor, a))),
    "ceil": (1, 1, lambda a: between(*map(math.ceil, a))),
    "min": (1, _ANY, lambda *each: between(*map(min, zip(*each, strict=True)))),
    "max": (1, _ANY, lambda *each: between(*map(max, zip(*each, strict=True)))),
    "sum": (1, _ANY, lambda *each: reduce(numbers.add, each)),
    "gcd": (1, _ANY, lambda *each: between(math.gcd(*map(whole, each)))),
    "lcm": (1, _ANY, lambda *each: reduce(_lcm, each, _ONE)),
    "factorial": (1, 1, _factorial),
    "pow": (2, 2, numbers.power),
    "sqrt": (1, 1, lambda a: numbers.power(a, between(_HALF))),
    "exp": (1, 1, numbers.exp),
    "ln": (1, 1, numbers.ln),
    "log": (1, 2, _log),
    "log10": (1, 1, lambda a: _log(a, between(10))),
    "log2": (1, 1, lambda a: _log(a, between(2))),
    "sin": (1, 1, _sin),
    "cos": (1, 1, _cos),
    "tan": (1, 1, lambda a: numbers.divide(_sin(a), _cos(a))),
}
"""The fewest and most arguments, and the function."""
