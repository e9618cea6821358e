"""Changing a profile, and changing it back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, Field, create_model

from portvakt_policies.errors import FailedError, InvalidError
from portvakt_policies.sections.mail import mail_address
from portvakt_policies.vocabulary import Effect, Facts, Json, Question
from portvakt_tools.contract import AnyTool, Context, Plan, Result
from portvakt_tools.customers.records import Customer, Records
from portvakt_tools.customers.shop import MAX_FIELD_CHARACTERS, ChangeTool, Shop, digest
from portvakt_tools.typed import Arguments

_KINDS = {
    "email": Annotated[str, AfterValidator(mail_address)],
    "name": Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")],
}
_TEXT = Annotated[
    str, Field(max_length=MAX_FIELD_CHARACTERS, pattern=r"^[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]*$")
]


@dataclass(frozen=True, slots=True)
class Change:
    before: dict[str, str | None]
    after: dict[str, str]


def _values(customer: Customer, fields: Mapping[str, Any]) -> dict[str, str | None]:
    return {field: customer.fields.get(field) for field in fields}


class UpdateProfile(ChangeTool[Arguments, Change]):
    name = "update_customer_profile"
    description = "Change fields of this session's customer's profile. Give only those that change."
    permission = "customers.update"
    effect = Effect.WRITE

    def __init__(self, shop: Shop) -> None:
        super().__init__(shop)
        # By alias, since an operator's field may share its name with one of pydantic's methods.
        fields: dict[str, Any] = {
            f"new_{field}": (_KINDS.get(field, _TEXT) | None, Field(None, alias=field))
            for field in shop.profiles.editable
        }
        self.arguments = create_model("Changes", __base__=Arguments, **fields)

    async def plan(self, arguments: Arguments, context: Context) -> Plan[Change]:
        after = arguments.model_dump(by_alias=True, exclude_none=True)
        if not after:
            raise InvalidError(f"Give at least one of: {', '.join(self.shop.profiles.editable)}.")
        customer = await self.shop.customer(context)
        before = _values(customer, after)
        concerns: tuple[Question, ...] = ()
        # Whether a guess asks would tell if it is the masked address.
        if "email" in after and after["email"] != self.shop.shown(before)["email"]:
            why = "A new e-mail address gets the customer's mail, and perhaps their account."
            concerns = (Question("new-email-address", why),)
        return Plan(
            Facts(Effect.WRITE, concerns=concerns),
            Change(before, after),
            summary=f"Change {', '.join(after)} in the profile of customer {customer.id}",
            precondition=digest(customer.id, before),
            receipt={"customer": customer.id, "before": before, "after": after},
            undoable=True,
        )

    async def preview(self, plan: Plan[Change]) -> str:
        before = self.shop.shown(plan.work.before)
        return "\n".join(
            f"{sign} {field}: {line}"
            for field, new in plan.work.after.items()
            for sign, value in (("-", before[field]), ("+", new))
            for line in (value or "(empty)").splitlines()
        )

    async def apply(self, plan: Plan[Change], context: Context) -> Result:
        change = plan.work

        def update(records: Records) -> dict[str, str | None]:
            customer = records.customer(context.customer, lock=True)
            if _values(customer, change.after) != change.before:
                raise FailedError("Someone else has just changed the profile. Read it again.")
            records.update(customer, change.after)
            return _values(records.customer(context.customer), change.after)

        stored = await self.write(context, update)
        text = f"Updated {', '.join(stored)}."
        if altered := [field for field in stored if stored[field] != change.after[field]]:
            text += f" The database stored {', '.join(altered)} in its own form; read the profile."
        return Result(text, receipt={"stored": stored})

    async def undo(self, receipt: Json, snapshots: Mapping[str, bytes], context: Context) -> None:
        before, ours = receipt["before"], receipt.get("stored") or receipt["after"]

        def restore(records: Records) -> None:
            customer = records.customer(receipt["customer"], lock=True, deleted_too=True)
            if lost := before.keys() - set(self.shop.profiles.editable):
                raise FailedError(f"The policy no longer lets {', '.join(lost)} be changed.")
            present = _values(customer, before)
            if later := [k for k, value in present.items() if value not in (before[k], ours[k])]:
                raise FailedError(
                    f"Customer {customer.id}'s {', '.join(later)} was changed again later. "
                    "Undo that change first."
                )
            if present != before:
                records.update(customer, before)

        await self.shop.write(restore)

    async def reconcile(self, receipt: Json, context: Context) -> bool | None:
        customer = await self.shop.write(
            lambda records: records.customer(receipt["customer"], lock=True, deleted_too=True)
        )
        present = _values(customer, receipt["after"])
        if present == receipt["after"]:
            return True
        return False if present == receipt["before"] else None


def tools(shop: Shop) -> list[AnyTool]:
    return [UpdateProfile(shop)] if shop.profiles.editable else []
