"""Tools on their own, without the guards around them."""

from pathlib import Path

from portvakt_policies.policy import Policy
from portvakt_tools.contract import Context, Supplies

SECRET = "sk-one-secret-value"


class OneSecret:
    def mask(self, text):
        return text.replace(SECRET, "[masked]")


def supplies(environment=(), **tables):
    policy = Policy.model_validate(tables)
    return Supplies(policy, dict(environment), (), (), Path("unused"), OneSecret())


async def call(tool, customer=None, **values):
    context = Context("call", customer)
    return await tool.apply(await tool.plan(tool.parse(values)[0], context), context)
