"""The customer tools, called without the server's guards."""

import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass

import tomlkit

from portvakt.scanning.masks import Masker
from portvakt_policies.loading import load_policy
from portvakt_tools import customers
from portvakt_tools.contract import Context, Supplies
from portvakt_tools.customers import sample
from tests.support.needs import ROOT

EXAMPLES = ROOT / "policies" / "examples"
NOTE = {"subject": "Your order", "body": "It is on its way."}


def write_policy(folder, extends="support", **tables):
    path = folder / f"{uuid.uuid4().hex}.toml"
    path.write_text(tomlkit.dumps({"extends": str(extends), **tables}), encoding="utf-8")
    return str(path)


def supplies(folder, url=None, environment=None, **tables):
    policy = load_policy(write_policy(folder, **tables)).policy
    environment = {**(environment or {}), **({"PORTVAKT_CUSTOMERS_URL": url} if url else {})}
    return Supplies(policy, environment, (), (), folder / "storage", Masker(b"k", policy.masking))


def sql(url, statement):
    """Run a statement as the shop's own software would."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection, connection:
            return connection.execute(statement).fetchall()
    import psycopg

    with psycopg.connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def sqlite_file(folder, script):
    path = folder / f"{uuid.uuid4().hex}.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return f"sqlite:///{path}"


def sample_copy(folder):
    sample.create(folder / "shop.sqlite")
    return f"sqlite:///{folder / 'shop.sqlite'}"


def postgres_shop(postgres):
    """The owner's URL and that of the example's role."""
    url = postgres.new_database()
    sql(url, (EXAMPLES / "shop-postgres.sql").read_text(encoding="utf-8"))
    return url, url.replace("postgres@", "portvakt_shop@")


@dataclass
class Call:
    tool: object
    plan: object
    context: Context
    result: object = None

    async def apply(self):
        self.result = await self.tool.apply(self.plan, self.context)
        return self.result

    async def undo(self):
        await self.tool.undo(self.plan.receipt | (self.result.receipt or {}), {}, self.context)

    async def reconcile(self):
        return await self.tool.reconcile(self.plan.receipt, self.context)


class Desk:
    def __init__(self, supplies):
        self.supplies = supplies
        self.tools = {tool.name: tool for tool in customers.build(supplies)}
        self.owner = None

    async def plan(self, tool, /, customer="1", **values):
        tool = self.tools[tool]
        context = Context(uuid.uuid4().hex, customer, frozenset({tool.permission}))
        arguments, canonical = tool.parse(values)
        assert tool.parse(canonical) == (arguments, canonical)
        return Call(tool, await tool.plan(arguments, context), context)

    async def do(self, tool, /, customer="1", **values):
        call = await self.plan(tool, customer, **values)
        await call.apply()
        return call

    async def data(self, tool, /, customer="1", **values):
        return (await self.do(tool, customer, **values)).result.data

    async def refunded(self, order_id, customer="1"):
        orders = (await self.data("get_order_history", customer))["orders"]
        return next(order["refunded"] for order in orders if order["id"] == str(order_id))

    def sql(self, statement):
        return sql(self.owner, statement)

    def refund_elsewhere(self, order_id, amount, time="CURRENT_TIMESTAMP"):
        self.sql(self.refund_statement(order_id, amount, time))

    def refund_statement(self, order_id, amount, time="CURRENT_TIMESTAMP"):
        by = "call" if self.owner.startswith("sqlite") else "made_by"
        return (
            f"INSERT INTO refunds (order_id, amount, refunded_at, {by}) "
            f"VALUES ({order_id}, '{amount}', {time}, '{uuid.uuid4().hex}')"
        )
