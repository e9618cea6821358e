"""Deleting a customer and revoking their access. Both only set a mark, which undo takes away."""

from collections.abc import Mapping

from portvakt_policies.errors import FailedError
from portvakt_policies.sections.customers import Mark
from portvakt_policies.vocabulary import Effect, Facts, Json
from portvakt_tools.contract import AnyTool, Context, Plan, Result
from portvakt_tools.customers.records import Customer, Records, as_text
from portvakt_tools.customers.shop import ChangeTool, NoArguments, Shop, digest, high_risk


class MarkTool(ChangeTool[NoArguments, Customer]):
    arguments = NoArguments
    summary: str
    why: str
    done: str

    def __init__(self, shop: Shop, mark: Mark) -> None:
        super().__init__(shop)
        self._mark = mark

    async def plan(self, arguments: NoArguments, context: Context) -> Plan[Customer]:
        def look(records: Records) -> tuple[Customer, object]:
            customer = self._unmarked(records, context)
            earlier = next(iter(records.mark_values(self._mark, customer)), None)
            return customer, earlier if isinstance(earlier, int) else as_text(earlier)

        customer, earlier = await self.shop.read(look)
        return Plan(
            Facts(self.effect, concerns=high_risk(self.why)),
            customer,
            summary=self.summary.format(customer.id),
            precondition=digest(customer.id, _who(customer), earlier),
            receipt={"customer": customer.id, "earlier": earlier},
            undoable=True,
        )

    async def preview(self, plan: Plan[Customer]) -> str:
        who = self.shop.shown(_who(plan.work))
        return "\n".join([plan.summary, *(f"{field}: {value}" for field, value in who.items())])

    async def apply(self, plan: Plan[Customer], context: Context) -> Result:
        def mark(records: Records) -> str:
            customer = self._unmarked(records, context, lock=True)
            records.mark(self._mark, customer)
            stamp = records.stamp(self._mark, customer)
            if stamp is None:
                raise FailedError("The customer database did not keep the mark. Nothing changed.")
            return stamp

        return Result(self.done, receipt={"stamp": await self.write(context, mark)})

    async def undo(self, receipt: Json, snapshots: Mapping[str, bytes], context: Context) -> None:
        def unmark(records: Records) -> None:
            customer = records.customer(receipt["customer"], lock=True, deleted_too=True)
            stamp = records.stamp(self._mark, customer)
            if stamp is None:
                return
            if stamp != receipt.get("stamp", stamp):
                raise FailedError(
                    f"Customer {customer.id} was marked again later ({stamp}). Undo that instead."
                )
            records.unmark(self._mark, customer, receipt["earlier"])

        await self.shop.write(unmark)

    async def reconcile(self, receipt: Json, context: Context) -> bool | None:
        def is_marked(records: Records) -> bool:
            # The lock waits for a commit that is still on its way.
            customer = records.customer(receipt["customer"], lock=True, deleted_too=True)
            return records.stamp(self._mark, customer) is not None

        return await self.shop.write(is_marked)

    def _unmarked(self, records: Records, context: Context, *, lock: bool = False) -> Customer:
        customer = records.customer(context.customer, lock=lock)
        if records.stamp(self._mark, customer) is not None:
            raise FailedError("That has been done already. Nothing changed.")
        return customer


def _who(customer: Customer) -> dict[str, str | None]:
    return {field: value for field, value in customer.fields.items() if field in ("name", "email")}


class DeleteCustomer(MarkTool):
    name = "delete_customer_record"
    description = "Delete this session's customer, hiding them from every tool. A person decides."
    permission = "customers.delete"
    effect = Effect.DELETE
    summary = "Delete customer {}, hiding them from every tool"
    why = "A person always decides on deleting a customer."
    done = "The customer is marked as deleted, and hidden. An operator can restore the record."


class RevokeAccess(MarkTool):
    name = "revoke_user_access"
    description = "Revoke this session's customer's access to their account. A person decides."
    permission = "customers.revoke"
    effect = Effect.GRANT
    summary = "Revoke the access of customer {}"
    why = "A person always decides on revoking access."
    done = "The customer's access is marked as revoked. An operator can restore it."


def tools(shop: Shop) -> list[AnyTool]:
    marks = ((DeleteCustomer, shop.mapping.tombstones), (RevokeAccess, shop.mapping.revocations))
    return [kind(shop, mark) for kind, mark in marks if mark]
