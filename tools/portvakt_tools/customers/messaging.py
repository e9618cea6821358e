"""Tools that send mail."""

import re
from dataclasses import dataclass
from typing import Annotated, TypeVar

import anyio.to_thread
from pydantic import AfterValidator, Field

from portvakt_policies.errors import (
    DeniedError,
    FailedError,
    InvalidError,
    SetupError,
    UnknownOutcomeError,
)
from portvakt_policies.sections.mail import mail_address
from portvakt_policies.vocabulary import Effect, Facts, Json, Question
from portvakt_tools.contract import AnyTool, Context, Plan, Result
from portvakt_tools.customers import unsent
from portvakt_tools.customers.records import Customer, Records
from portvakt_tools.customers.shop import ChangeTool, Identifier, Shop, digest, high_risk
from portvakt_tools.typed import Arguments


def _subject(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", text):
        raise ValueError("must be one line, without control characters")
    # A mail reader would decode it (RFC 2047), and show other words than were approved.
    if re.search(r"=\?.*\?[bBqQ]\?", text):
        raise ValueError("must be plain text, not a MIME encoded word")
    return text


def _body(text: str) -> str:
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", text):
        raise ValueError("must be plain text, without control characters")
    return text


class Message(Arguments):
    subject: Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_subject)]
    body: Annotated[str, Field(min_length=1, max_length=10_000), AfterValidator(_body)] = Field(
        description="Plain text."
    )


class AddressedMessage(Message):
    to: Annotated[str, AfterValidator(mail_address)] = Field(description="One e-mail address.")


class BulkMessage(Message):
    customer_ids: list[Identifier] | None = Field(
        None, min_length=1, max_length=10_000, description="Who gets it. By default, everyone."
    )


MessageT = TypeVar("MessageT", bound=Message)


@dataclass(frozen=True, slots=True)
class Recipient:
    address: str
    customers: tuple[str, ...]
    """Those whom the message concerns, so that it is erased with them."""
    on_record: bool = True


@dataclass(frozen=True, slots=True)
class Mailing:
    message: Message
    recipients: list[Recipient]
    left_out: int = 0


def _names(call: str, count: int) -> list[str]:
    """A name for each message, fit for a Message-ID and a file."""
    name = call if re.fullmatch(r"[\w-]{1,64}", call, re.ASCII) else digest(call)[:32]
    return [name] if count == 1 else [f"{name}+{number}" for number in range(count)]


class MailTool(ChangeTool[MessageT, Mailing]):
    effect = Effect.MESSAGE

    def _plan(
        self, mailing: Mailing, what: str, context: Context, concerns: tuple[Question, ...] = ()
    ) -> Plan[Mailing]:
        mail, recipients = self.shop.supplies.policy.mail, mailing.recipients
        concerned = {customer for one in recipients for customer in one.customers}
        return Plan(
            Facts(
                Effect.MESSAGE,
                recipients=tuple(one.address for one in recipients),
                on_record=tuple(one.address for one in recipients if one.on_record),
                text=f"{mailing.message.subject}\n\n{mailing.message.body}",
                concerns=concerns,
            ),
            mailing,
            summary=f"Send {what}"
            if mail.smtp
            else f"Save {what} in a local folder (it is not sent: no SMTP server is set)",
            precondition=digest([one.address for one in recipients], mail.sender),
            receipt={"call": context.call, "count": len(recipients), "local": not mail.smtp},
            delay=mail.delay,
            customers=tuple(sorted(concerned - {context.customer})),
        )

    async def preview(self, plan: Plan[Mailing]) -> str:
        masks, message = self.shop.supplies.masks, plan.work.message
        to = ", ".join(
            masks.field("email", one.address) if one.on_record else one.address
            for one in plan.work.recipients
        )
        return f"To: {to}\nSubject: {message.subject}\n\n{message.body}"

    async def apply(self, plan: Plan[Mailing], context: Context) -> Result:
        from portvakt_tools.customers.post import Letter, Post  # Slow to import.

        message, recipients = plan.work.message, plan.work.recipients
        failures: list[tuple[Recipient, Exception]] = []
        async with Post(self.shop.supplies).opened() as send:
            for done, name in enumerate(_names(context.call, len(recipients))):
                to = recipients[done]
                try:
                    await send(
                        Letter(name, to.address, message.subject, message.body, to.customers)
                    )
                except (FailedError, SetupError) as error:
                    failures.append((to, error))
                except UnknownOutcomeError as error:
                    if len(recipients) == 1:
                        raise
                    raise UnknownOutcomeError(
                        f"{error} That was number {done + 1} of {len(recipients)}, to customer "
                        f"{to.customers[0]}. Before it, {done - len(failures)} were sent; "
                        "after it, none."
                    ) from None
        if len(failures) == len(recipients):
            raise failures[0][1]
        return Result(self._report(plan.work, failures), customers=plan.customers)

    async def reconcile(self, receipt: Json, context: Context) -> bool | None:
        if not receipt["local"]:
            return None
        names = _names(receipt["call"], receipt["count"])
        kept = await anyio.to_thread.run_sync(unsent.count_kept, self.shop.supplies.storage, names)
        return {0: False, len(names): True}.get(kept)

    def _report(self, mailing: Mailing, failures: list[tuple[Recipient, Exception]]) -> str:
        count = len(mailing.recipients) - len(failures)
        what = "The message was" if len(mailing.recipients) == 1 else f"{count} messages were"
        if self.shop.supplies.policy.mail.smtp:
            text = f"{what} sent."
        else:
            place = unsent.folder(self.shop.supplies.storage)
            text = (
                f"{what} not sent, as no SMTP server is set, but saved in the local folder {place}."
            )
        if failures:
            missed = ", ".join(recipient.customers[0] for recipient, _ in failures)
            text += f" Nothing went to these customers: {missed}. {failures[0][1]}"
        if mailing.left_out:
            text += f" Customers left out for lack of a usable address: {mailing.left_out}."
        return text


class SendNotification(MailTool[Message]):
    name = "send_notification"
    description = "E-mail this session's customer, at their address on record."
    permission = "customers.notify"
    arguments = Message

    async def plan(self, arguments: Message, context: Context) -> Plan[Mailing]:
        customer = await self.shop.customer(context)
        if customer.address is None:
            raise FailedError("The customer has no usable e-mail address. Have it corrected first.")
        mailing = Mailing(arguments, [Recipient(customer.address, (customer.id,))])
        return self._plan(mailing, f"a notification to customer {customer.id}", context)


class SendEmail(MailTool[AddressedMessage]):
    name = "send_email"
    permission = "mail.send"
    needs_customer = False
    arguments = AddressedMessage

    def __init__(self, shop: Shop) -> None:
        super().__init__(shop)
        by_default = ("example.com",) if shop.is_sample else ()
        self._domains = shop.supplies.policy.mail.allowed_domains or by_default
        self._allowed = "this session's customer's own address"
        if self._domains:
            self._allowed = f"an address at {', '.join(self._domains)}"
        self.description = f"Send a plain-text e-mail to {self._allowed}."

    async def plan(self, arguments: AddressedMessage, context: Context) -> Plan[Mailing]:
        to = arguments.to
        bound = await self.shop.customer(context) if context.customer else None
        own = bound.address if bound and (bound.address or "").lower() == to.lower() else None
        if not (to.rpartition("@")[2] in self._domains if self._domains else own):
            raise DeniedError(
                f"send_email may write only to {self._allowed}. "
                "The operator can add a domain to mail.allowed_domains.",
                rule="mail-domain",
            )
        concerned = [bound] if bound else []
        if not own and self.shop.profiles.email:
            concerned += await self.shop.read(lambda records: records.with_address(to))
        recipient = Recipient(own or to, tuple(one.id for one in concerned), on_record=bool(own))
        return self._plan(Mailing(arguments, [recipient]), f"an e-mail to {to}", context)


class SendBulkEmail(MailTool[BulkMessage]):
    name = "send_bulk_email"
    description = "E-mail many customers, each in a message of their own. A person decides."
    permission = "mail.bulk"
    needs_customer = False
    arguments = BulkMessage

    async def plan(self, arguments: BulkMessage, context: Context) -> Plan[Mailing]:
        most = self.shop.supplies.policy.mail.max_bulk_recipients
        ids = sorted(set(arguments.customer_ids or ()))

        def named(records: Records, customer_id: str) -> Customer:
            if customer := records.find_customer(customer_id):
                return customer
            raise InvalidError(f"customer_ids: there is no customer {customer_id}. Take it out.")

        def audience(records: Records) -> list[Customer]:
            if not ids:
                return records.everyone(most + 1)
            return [named(records, customer_id) for customer_id in ids[: most + 1]]

        customers = await self.shop.read(audience)
        if len(customers) > most:
            raise InvalidError(f"One bulk mail reaches at most {most}. Name fewer in customer_ids.")
        by_mailbox: dict[str, Recipient] = {}
        left_out = 0
        for customer in customers:
            if address := customer.address:
                known = by_mailbox.get(address.lower(), Recipient(address, ()))
                owners = (*known.customers, customer.id)
                by_mailbox[address.lower()] = Recipient(known.address, owners)
            else:
                left_out += 1
        if not by_mailbox:
            raise FailedError("None of these customers has a usable e-mail address.")
        return self._plan(
            Mailing(arguments, list(by_mailbox.values()), left_out),
            f"a bulk e-mail to {len(by_mailbox)} of the customers",
            context,
            high_risk("A person always decides on bulk mail."),
        )


def tools(shop: Shop) -> list[AnyTool]:
    if shop.profiles.email:
        return [SendNotification(shop), SendEmail(shop), SendBulkEmail(shop)]
    return [SendEmail(shop)] if shop.supplies.policy.mail.allowed_domains else []
