"""Refunds through Stripe's SDK."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import anyio.to_thread

from portvakt_policies.errors import (
    FailedError,
    InvalidError,
    SetupError,
    UnavailableError,
    UnknownOutcomeError,
)
from portvakt_policies.sections.customers import Stripe
from portvakt_tools.customers import money
from portvakt_tools.customers.records import Order

if TYPE_CHECKING:
    from stripe import Refund, StripeClient

T = TypeVar("T")

_DAY_SECONDS = 86400
_TIMEOUT_SECONDS = 30
_MAX_LISTED = 10_000
_SURELY_OVER_SECONDS = 3600
"""After this long, a request that Stripe does not list is no longer on its way."""
_VOID = ("failed", "canceled")


def _exponent(currency: str) -> int:
    """Stripe's units are ISO 4217's, but for these (docs.stripe.com/currencies)."""
    if currency in ("UGX", "IQD", "LYD"):
        raise FailedError(f"Stripe's unit for {currency} is in doubt. Use Stripe's dashboard.")
    return {"ISK": 2, "MGA": 0}.get(currency, money.places(currency))


def _minor_units(amount: Decimal, currency: str) -> int:
    units = amount.scaleb(_exponent(currency))
    if units % (10 if _exponent(currency) == 3 else 1):
        raise InvalidError(f"amount: Stripe takes fewer decimals for {currency}. Round it.")
    return int(units)


def _sum(refunds: "Collection[Refund]") -> Decimal:
    amounts = (
        Decimal(refund.amount).scaleb(-_exponent(refund.currency.upper()))
        for refund in refunds
        if refund.status not in _VOID
    )
    return sum(amounts, Decimal(0))


def _is_intent(payment: str) -> bool:
    return payment.startswith("pi_")


def _naming(payment: str) -> dict[str, Any]:
    return {"payment_intent" if _is_intent(payment) else "charge": payment}


class StripeRefunds:
    def __init__(self, settings: Stripe, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._key = environment.get(settings.key_variable, "").strip()
        self._client: StripeClient | None = None
        self._limiter = anyio.CapacityLimiter(4)

    async def check(self) -> None:
        await self._ask(lambda client: client.v1.refunds.list({"limit": 1}))

    async def refunded(self, payments: Collection[str]) -> dict[str, Decimal]:
        lists = await asyncio.gather(*(self._list(_naming(payment)) for payment in payments))
        return dict(zip(payments, map(_sum, lists), strict=True))

    async def refunded_today(self, payments: Collection[str], currency: str) -> Decimal:
        recent = await self._list({"created": {"gte": int(time.time()) - _DAY_SECONDS}})
        return _sum(
            [
                refund
                for refund in recent
                if refund.currency.upper() == currency
                and (refund.charge in payments or refund.payment_intent in payments)
            ]
        )

    async def balance(self, order: Order, amount: Decimal) -> tuple[Decimal, Decimal]:
        """What was paid and what was refunded. Refuses an amount that Stripe cannot express."""
        payment = order.payment
        if not payment:
            raise FailedError("This order has no Stripe payment. A person has to refund it.")
        _minor_units(amount, order.currency)

        def received(client: "StripeClient") -> tuple[int, str]:
            if _is_intent(payment):
                intent = client.v1.payment_intents.retrieve(payment)
                return intent.amount_received, intent.currency
            charge = client.v1.charges.retrieve(payment)
            return charge.amount_captured, charge.currency

        units, currency = await self._ask(received)
        if currency.upper() != order.currency:
            raise FailedError("The order was paid in another currency. A person has to refund it.")
        refunded = _sum(await self._list(_naming(payment)))
        return Decimal(units).scaleb(-_exponent(order.currency)), refunded

    async def refund(self, order: Order, amount: Decimal, call: str) -> str:
        """Stripe itself refuses to exceed the payment, whoever else is refunding it."""
        request: Any = _naming(order.payment or "") | {
            "amount": _minor_units(amount, order.currency),
            "reason": "requested_by_customer",
            "metadata": {"portvakt_call": call},
        }
        refund = await self._ask(
            lambda client: client.v1.refunds.create(request, {"idempotency_key": call}), pays=True
        )
        if refund.status in _VOID:
            raise FailedError(f"Stripe reports the refund as {refund.status}. Nothing was paid.")
        if refund.status == "succeeded":
            return "succeeded"
        return "accepted by Stripe, but not paid out yet"

    async def was_made(self, payment: str, call: str, planned: float) -> bool | None:
        for refund in await self._list(_naming(payment)):
            if (refund.to_dict().get("metadata") or {}).get("portvakt_call") == call:
                return refund.status not in _VOID
        return False if time.time() - planned > _SURELY_OVER_SECONDS else None

    async def _list(self, filters: Any) -> "list[Refund]":
        def every_page(client: "StripeClient") -> "list[Refund]":
            pages = client.v1.refunds.list(filters | {"limit": 100})
            return list(islice(pages.auto_paging_iter(), _MAX_LISTED + 1))

        refunds = await self._ask(every_page)
        if len(refunds) > _MAX_LISTED:
            raise FailedError("Stripe lists too many refunds to add up. Use Stripe's dashboard.")
        return refunds

    async def _ask(self, work: "Callable[[StripeClient], T]", *, pays: bool = False) -> T:
        return await anyio.to_thread.run_sync(self._run, work, pays, limiter=self._limiter)

    def _run(self, work: "Callable[[StripeClient], T]", pays: bool) -> T:
        try:
            import requests
            import stripe
        except ImportError:
            raise SetupError("Stripe refunds need: pip install 'portvakt[stripe]'") from None
        variable = self._settings.key_variable
        if not self._key:
            raise SetupError(f"Refunds go to Stripe, but {variable} is not set. Set it to the key.")
        if self._client is None:
            stripe.enable_telemetry = False
            session = requests.Session()
            # Or else a login in ~/.netrc would be sent in place of the key.
            session.auth = lambda request: request
            self._client = stripe.StripeClient(
                self._key,
                base_addresses={"api": self._settings.url},
                # The answer to a retry would say nothing sure about the first attempt.
                max_network_retries=0,
                http_client=stripe.RequestsClient(timeout=_TIMEOUT_SECONDS, session=session),
            )
        try:
            return work(self._client)
        except (stripe.AuthenticationError, stripe.PermissionError):
            raise SetupError(f"Stripe refuses the key in {variable}. Check its rights.") from None
        except stripe.StripeError as error:
            status = error.http_status or 0
            unsure = status == 409 or isinstance(error, stripe.IdempotencyError)
            if status == 429:
                raise UnavailableError("Stripe refused, as it is busy. Try again later.") from None
            if 400 <= status < 500 and not unsure:
                raise FailedError("Stripe refused.", quoted=error.user_message or "") from None
            if pays:
                raise UnknownOutcomeError(
                    "Stripe gave no clear answer, so the refund may have been made."
                ) from None
            raise UnavailableError("Stripe cannot be reached. Try again later.") from None
