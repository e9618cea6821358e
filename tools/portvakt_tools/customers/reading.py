"""Tools that look at customers and orders."""

import unicodedata
from decimal import Decimal

from pydantic import Field

from portvakt_policies.vocabulary import Json, Trust
from portvakt_tools.contract import AnyTool, Context, Plan, Result
from portvakt_tools.customers import money
from portvakt_tools.customers.records import Customer, Order, Records, mapped
from portvakt_tools.customers.shop import NoArguments, Shop, ShopTool
from portvakt_tools.typed import Arguments, ReadTool

MAX_ROWS = 50


def _all_but_ids(location: tuple[str | int, ...]) -> bool:
    return location[-1] != "id"


class GetProfile(ShopTool[Arguments, Arguments], ReadTool[Arguments]):
    name = "get_customer_profile"
    description = "Get the profile of the customer whom this session is about."
    permission = "customers.read"
    trust = Trust.SHARED
    arguments = NoArguments

    async def apply(self, plan: Plan[Arguments], context: Context) -> Result:
        def look(records: Records) -> Json:
            customer = records.customer(context.customer)
            profile = {"id": customer.id, **self.shop.shown(customer.fields)}
            if revocations := self.shop.mapping.revocations:
                profile["access_revoked"] = records.stamp(revocations, customer) is not None
            return profile

        return Result(
            data=await self.shop.read(look),
            fence_at=_all_but_ids,
            source="customer profile",
            origins=(self.shop.target(context.customer),),
        )


class Page(Arguments):
    limit: int = Field(20, ge=1, description=f"How many orders. At most {MAX_ROWS} are returned.")
    offset: int = Field(0, ge=0, le=10**9, description="How many newer orders to skip.")


class GetOrders(ShopTool[Page, Page], ReadTool[Page]):
    name = "get_order_history"
    description = "List this session's customer's orders, newest first, with what was refunded."
    permission = "orders.read"
    arguments = Page

    def __init__(self, shop: Shop) -> None:
        super().__init__(shop)
        self._orders = mapped(shop.mapping.orders)
        self.trust = Trust.SHARED if self._orders.fields else Trust.OWN

    async def apply(self, plan: Plan[Page], context: Context) -> Result:
        limit, offset = min(plan.work.limit, MAX_ROWS), plan.work.offset
        found = await self.shop.read(
            lambda records: records.orders(records.customer(context.customer), limit + 1, offset)
        )
        orders = found[:limit]
        payments = {order.payment for order in orders if order.payment}
        at_stripe = await self.shop.stripe.refunded(payments) if self.shop.stripe else {}
        data: Json = {
            "orders": [
                self._row(order, at_stripe.get(order.payment or "", Decimal(0))) for order in orders
            ],
            "has_more": len(found) > limit,
        }
        if data["has_more"]:
            data["next_offset"] = offset + limit
        return Result(
            data=data,
            fence_at=lambda location: location[-1] in self._orders.fields,
            source="order history",
            origins=(self.shop.target(context.customer),),
        )

    def _row(self, order: Order, at_stripe: Decimal) -> Json:
        row = {
            "id": order.id,
            "total": None if order.total is None else money.written(order.total, order.currency),
            "refunded": money.written(order.refunded + at_stripe, order.currency),
            "currency": order.currency,
        }
        if self._orders.date:
            row["date"] = order.date and order.date.removesuffix(" 00:00:00")
        if self._orders.status:
            row["status"] = order.status
        return row | self.shop.shown(order.fields)


class Search(Arguments):
    query: str = Field(
        max_length=200,
        pattern=r"^[^\x00]*[^\s\x00][^\x00]*$",
        description="An id, or parts of a name or e-mail address.",
    )
    limit: int = Field(20, ge=1, description=f"How many. At most {MAX_ROWS} are returned.")


class FindCustomers(ShopTool[Search, Search], ReadTool[Search]):
    name = "find_customers"
    description = "Find customers by id, name or e-mail address."
    permission = "customers.find"
    trust = Trust.SHARED
    needs_customer = False
    arguments = Search

    async def apply(self, plan: Plan[Search], context: Context) -> Result:
        limit, query = min(plan.work.limit, MAX_ROWS), plan.work.query.strip()
        words = unicodedata.normalize("NFC", query).split()
        fields = {k: v for k, v in self.shop.profiles.columns.items() if k in ("name", "email")}
        # Searching a masked field would give it away, letter by letter.
        columns = [
            column
            for field, names in fields.items()
            if self.shop.supplies.masks.field(field, query) == query
            for column in names
        ]
        # Apart, since an id of the wrong type ends a PostgreSQL transaction.
        exact = await self.shop.read(lambda records: records.find_customer(query))
        found: list[Customer] = [exact] if exact else []
        if columns:
            alike = await self.shop.read(lambda records: records.search(words, columns, limit + 1))
            found += [customer for customer in alike if customer.id != query]
        customers = found[:limit]
        rows = [
            {"id": one.id, **self.shop.shown({field: one.fields[field] for field in fields})}
            for one in customers
        ]
        return Result(
            data={"customers": rows, "has_more": len(found) > limit},
            fence_at=_all_but_ids,
            source="customer search",
            origins=tuple(self.shop.target(customer.id) for customer in customers),
            customers=tuple(customer.id for customer in customers),
        )


def tools(shop: Shop) -> list[AnyTool]:
    orders = [GetOrders(shop)] if shop.mapping.orders else []
    return [GetProfile(shop), *orders, FindCustomers(shop)]
