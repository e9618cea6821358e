"""`calculate`: arithmetic that is exact, or says that it is not."""

import asyncio

from pydantic import Field

from portvakt_policies.vocabulary import Trust
from portvakt_tools.contract import AnyTool, Context, Plan, Result, Supplies
from portvakt_tools.typed import Arguments, ReadTool


class CalculatorArguments(Arguments):
    expression: str = Field(
        min_length=1, max_length=4000, description="For example (19.99 * 3 + 1/3) ** 2"
    )


class Calculate(ReadTool[CalculatorArguments]):
    name = "calculate"
    description = (
        "Exact arithmetic on integers, fractions and decimals; a rounded result says so. "
        "Has + - * / // % (remainder) ** and abs, round, floor, ceil, min, max, sum, gcd, lcm, "
        "factorial, sqrt, exp, ln, log(x, base), log10, log2, sin, cos, tan (radians), pi, e."
    )
    permission = "calculator.use"
    trust = Trust.OWN
    arguments = CalculatorArguments

    async def apply(self, plan: Plan[CalculatorArguments], context: Context) -> Result:
        from portvakt_tools.calculator.expression import calculate

        return Result(await asyncio.to_thread(calculate, plan.work.expression))


def build(supplies: Supplies) -> list[AnyTool]:
    return [Calculate()]
