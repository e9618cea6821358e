import math
import operator
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portvakt_policies.errors import InvalidError
from portvakt_tools import calculator
from portvakt_tools.calculator.expression import calculate, evaluate
from portvakt_tools.calculator.functions import FUNCTIONS
from portvakt_tools.contract import Context


async def test_the_tool_answers_in_text_and_limits_length():
    [tool] = calculator.build(None)
    context = Context("call")
    plan = await tool.plan(tool.parse({"expression": "0.1+0.2"})[0], context)
    assert (await tool.apply(plan, context)).text == "0.3"
    with pytest.raises(InvalidError, match="4000"):
        tool.parse({"expression": "1+" * 2000 + "1"})


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("19.99 × 3 − 0.97", "59"),
        ("1/3 + 1/6", "0.5"),
        ("2^100", str(2**100)),
        ("10**3999", str(10**3999)),
        ("-2**2", "-4"),
        ("2**3**2", "512"),
        ("2**-20", "0.00000095367431640625"),
        ("1_000 * 1.5E3", "1500000"),
        ("-7 // 2 + -7 % 2", "-3"),
        ("sqrt(6.25) + 27**(2/3)", "11.5"),
        ("sqrt(7**2000) / 7**1000", "1"),
        ("round(2.675, 2)", "2.68"),
        ("round(-2.5)", "-3"),
        ("round(pi, 4)", "3.1416"),
        ("log10(1000) + log(1/8, 2) + ln(1)", "0"),
        ("5! + gcd(12, 18) + lcm(4, 6) + max(1, 2) + min(3, 4) + sum(1, 2) + abs(-1)", "147"),
        ("(-1)**(10**3000)", "1"),
        ("2/3", "2/3 ≈ 0.66666666666666666667 (the fraction is exact; the decimal is rounded)"),
        ("sqrt(2)", "1.4142135623730950488 (rounded to 20 significant digits)"),
        ("sin(pi)", "0 (rounded to 40 decimal places)"),
    ],
    ids=lambda text: text[:30],
)
def test_results(expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize("periods", [12, 365])
def test_a_result_too_long_to_read_or_hold_is_rounded(periods):
    number, remark = calculate(f"1000 * (1 + 0.05/{periods}) ** ({periods}*30)").split(" ", 1)
    assert float(number) == pytest.approx(1000 * (1 + 0.05 / periods) ** (periods * 30))
    assert "rounded" in remark


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        *((huge, "too large") for huge in ("9**9**9", "1e999999999", "0.5**1e9", "99999!")),
        *((huge, "too large") for huge in ("exp(1e9)", "round(1, 1e9)", "1e3000*1e3000")),
        *((deep, "nested") for deep in ("(" * 900 + "1", "-" * 900 + "1", "1**" * 600 + "1")),
        *((zero, "zero") for zero in ("1/0", "1%0", "0**-1", "ln(0)", "tan(pi/2)")),
        *((comma, "commas") for comma in ("1,5 + 2", "1 000", "sum(1,000)")),
        *((percent, "percentage") for percent in ("15% of 80", "80 + 15%", "15% - 3")),
        *((lost, "uncertain") for lost in ("floor(sqrt(2)**2)", "(exp(1e-99) - 1) * 1e99")),
        ("sqrt(-1)", "negative"),
        ("sqrt(1, 2)", "takes 1"),
        ("2²", "character 2"),
        ("__import__('os')", "character 1"),
        ("1 +", "the end"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(expression, message):
    with pytest.raises(InvalidError, match=message):
        calculate(expression)


OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}


def combine(left, sign, right):
    if sign not in "+-*" and right[1] == 0:
        return left
    return f"({left[0]} {sign} {right[0]})", OPERATORS[sign](left[1], right[1])


trees = st.recursive(
    st.decimals(-(10**9), 10**9, places=4).map(lambda d: (f"({d})", Fraction(d))),
    lambda tree: (
        st.builds(combine, tree, st.sampled_from(list(OPERATORS)), tree)
        | st.builds(lambda a, n: (f"({a[0]}**{n})", a[1] ** n), tree, st.integers(0, 2))
    ),
    max_leaves=12,
)


@given(trees)
def test_arithmetic_agrees_with_fractions(tree):
    expression, value = tree
    assert evaluate(expression) == (value, value)
    shown, _, remark = calculate(expression).partition(" ")
    tolerance = abs(value) / 10**19 if remark.startswith("(rounded") else 0
    assert abs(Fraction(shown) - value) <= tolerance


@given(st.sampled_from(["sqrt", "exp", "log", "log2", "sin", "cos", "tan"]), st.floats(0.001, 500))
def test_functions_agree_with_floats(name, x):
    shown = calculate(f"{name}({Fraction(x)})").split()[0]
    assert float(shown) == pytest.approx(getattr(math, name)(x), rel=1e-13)


@given(st.fractions(Fraction(1, 1000), 1000), st.sampled_from(["sqrt({})**2", "exp(ln({}))"]))
def test_the_bounds_hold_the_true_value(value, identity):
    low, high = evaluate(identity.format(value))
    assert low <= value <= high


awkward = st.recursive(
    st.sampled_from(["0", "1", "-1", "2", "0.5", "pi", "sin(pi)", "1e3999", "1e-3999", "7**4000"]),
    lambda part: (
        st.builds("({}){}({})".format, part, st.sampled_from([*OPERATORS, "**"]), part)
        | st.builds("{}({})".format, st.sampled_from(list(FUNCTIONS)), part)
        | st.builds("{}({}, {})".format, st.sampled_from(list(FUNCTIONS)), part, part)
    ),
    max_leaves=5,
)


@settings(max_examples=500)
@given(st.text() | st.text("0123456789.e_+-*/%^!(), ") | awkward)
def test_any_text_gives_a_number_or_a_clear_error(text):
    with suppress(InvalidError):
        assert calculate(text).lstrip("-")[0].isdigit()
