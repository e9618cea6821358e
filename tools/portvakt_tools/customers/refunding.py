"""Refunds, to the operator's database or through Stripe."""

import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from portvakt_policies.vocabulary import Effect, Facts, Json, Money
from portvakt_tools.contract import AnyTool, Context, Plan, Result
from portvakt_tools.customers import money
from portvakt_tools.customers.records import Order, Records, mapped
from portvakt_tools.customers.shop import ChangeTool, Identifier, Shop, digest
from portvakt_tools.typed import Arguments


class Request(Arguments):
    order_id: Identifier = Field(description="An id from get_order_history.")
    amount: Annotated[str, BeforeValidator(money.requested_amount)] = Field(
        description="In the order's currency, like 12.50."
    )


@dataclass(frozen=True, slots=True)
class Refund:
    order: Order
    amount: Decimal
    paid: Decimal
    refunded: Decimal

    def priced(self, amount: Decimal) -> str:
        return f"{money.written(amount, self.order.currency)} {self.order.currency}"

    @property
    def terms(self) -> str:
        """What an approval rests on. Other refunds are not among them: the ceiling covers those."""
        order = self.order
        return digest(order.id, order.currency, order.payment, money.written(self.paid))


class ProcessRefund(ChangeTool[Request, Refund]):
    name = "process_refund"
    description = "Refund part or all of one of this session's customer's orders."
    permission = "orders.refund"
    effect = Effect.MONEY
    arguments = Request

    async def plan(self, arguments: Request, context: Context) -> Plan[Refund]:
        stripe, amount = self.shop.stripe, Decimal(arguments.amount)

        def look(records: Records) -> tuple[Refund, Decimal, set[str]]:
            customer = records.customer(context.customer)
            order = records.order(customer, arguments.order_id)
            today = records.refunded_today(customer, order.currency)
            return (
                self._refund(order, amount),
                today,
                records.payments(customer) if stripe else set(),
            )

        refund, today, payments = await self.shop.read(look)
        order = refund.order
        if stripe:
            refund = await self._at_stripe(refund)
            today += await stripe.refunded_today(payments, order.currency)
        payee = self.shop.target(context.customer)
        sums = Money(amount, order.currency, payee, order.id, refund.paid, refund.refunded, today)
        return Plan(
            Facts(Effect.MONEY, money=sums),
            refund,
            summary=f"Refund {refund.priced(amount)} on order {order.id} "
            f"to customer {context.customer}",
            precondition=refund.terms,
            receipt={
                "call": context.call,
                "order": order.id,
                "payment": order.payment,
                "planned": time.time(),
            },
            delay=self.shop.mapping.refund_hold,
        )

    async def preview(self, plan: Plan[Refund]) -> str:
        refund = plan.work
        return (
            f"Order: {refund.order.id}\n"
            f"Paid: {refund.priced(refund.paid)}\n"
            f"Refunded before: {refund.priced(refund.refunded)}\n"
            f"This refund: {refund.priced(refund.amount)}\n"
            f"Left afterwards: {refund.priced(refund.paid - refund.refunded - refund.amount)}\n"
            f"Goes to: {'Stripe' if self.shop.stripe else 'the customer database'}"
        )

    async def apply(self, plan: Plan[Refund], context: Context) -> Result:
        planned, stripe = plan.work, self.shop.stripe

        def unchanged(refund: Refund) -> Refund:
            if refund.terms != planned.terms:
                raise FailedError("The order has just changed. Nothing was refunded; look again.")
            return refund

        def look(records: Records) -> Refund:
            order = records.order(records.customer(context.customer), planned.order.id)
            return self._refund(order, planned.amount)

        def insert(records: Records) -> Refund:
            customer = records.customer(context.customer)
            order = records.order(customer, planned.order.id, lock=True)
            if self._keeps_calls and records.has_refund(order.id, context.call):
                return planned
            refund = unchanged(self._refund(order, planned.amount))
            records.add_refund(customer, order, refund.amount, context.call)
            return refund

        if stripe:
            refund = unchanged(await self._at_stripe(await self.shop.read(look)))
            status = await stripe.refund(refund.order, refund.amount, context.call)
        else:
            refund, status = await self.write(context, insert), "recorded"
        currency = refund.order.currency
        return Result(
            data={
                "order_id": refund.order.id,
                "amount": money.written(refund.amount, currency),
                "currency": currency,
                "remaining": money.written(refund.paid - refund.refunded - refund.amount, currency),
                "status": status,
            }
        )

    async def reconcile(self, receipt: Json, context: Context) -> bool | None:
        if stripe := self.shop.stripe:
            return await stripe.was_made(receipt["payment"], receipt["call"], receipt["planned"])
        if not self._keeps_calls:
            return None
        return await self.shop.write(
            lambda records: records.has_refund(receipt["order"], receipt["call"])
        )

    @property
    def _keeps_calls(self) -> bool:
        return mapped(self.shop.mapping.refunds).call is not None

    def _refund(self, order: Order, amount: Decimal) -> Refund:
        statuses = [status.lower() for status in mapped(self.shop.mapping.orders).paid_statuses]
        if order.total is None or (statuses and (order.status or "").lower() not in statuses):
            raise DeniedError("This order is not marked as paid, so nothing can be refunded.")
        if len(order.currency) != 3:
            raise FailedError("This order has no currency code. The operator has to correct it.")
        if amount != round(amount, places := money.places(order.currency)):
            raise InvalidError(f"amount: {order.currency} has {places} decimals. Correct it.")
        return _covered(Refund(order, amount, order.total, order.refunded))

    async def _at_stripe(self, refund: Refund) -> Refund:
        paid, refunded = await mapped(self.shop.stripe).balance(refund.order, refund.amount)
        return _covered(
            Refund(refund.order, refund.amount, min(refund.paid, paid), refund.refunded + refunded)
        )


def _covered(refund: Refund) -> Refund:
    left = max(refund.paid - refund.refunded, Decimal(0))
    if refund.amount > left:
        raise DeniedError(
            f"A refund cannot exceed what was paid: {refund.priced(left)} is left on this order.",
            rule="refund-ceiling",
        )
    return refund


def tools(shop: Shop) -> list[AnyTool]:
    return [ProcessRefund(shop)] if shop.mapping.can_refund else []
