"""What the customer tools share: the mapping, the back ends and the names of customers."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import anyio.to_thread
from pydantic import BeforeValidator

from portvakt_policies.errors import DeniedError, SetupError
from portvakt_policies.sections.customers import URL_VARIABLE
from portvakt_policies.vocabulary import Json, Question, Trust
from portvakt_tools.contract import Context, Supplies, WorkT
from portvakt_tools.customers import sample
from portvakt_tools.customers.database import Connection, Database
from portvakt_tools.customers.location import Location, locate, named_database
from portvakt_tools.customers.records import Customer, Records, mapped
from portvakt_tools.typed import Arguments, ModelT, TypedTool

if TYPE_CHECKING:
    from portvakt_tools.customers.stripe_refunds import StripeRefunds

T = TypeVar("T")

MAX_FIELD_CHARACTERS = 10_000


def _identifier(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    text = str(value) if type(value) in (str, int) else ""
    if not (0 < len(text) <= 200 and text.isprintable()):
        raise ValueError("must be an id, as text or a whole number")
    return text


Identifier = Annotated[str, BeforeValidator(_identifier)]


class NoArguments(Arguments):
    pass


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()


def high_risk(why: str) -> tuple[Question, ...]:
    return (Question("high-risk", why, waivable=False),)


class Shop:
    def __init__(self, supplies: Supplies) -> None:
        self.supplies = supplies
        settings = supplies.policy.customers
        named = named_database(settings, supplies.environment)
        if named is None and (settings.profiles or settings.url_variable != URL_VARIABLE):
            raise SetupError(
                f"The policy expects a customer database, but {settings.url_variable} is not set. "
                "Set it to sqlite:///PATH or postgresql://…"
            )
        self.is_sample = named is None
        self.mapping = settings if settings.profiles else sample.with_sample_mapping(settings)
        self.profiles = mapped(self.mapping.profiles)
        self.location = named or Location("sample", path=supplies.storage / sample.FILE_NAME)
        self._name = digest(named.address)[:16] if named else "sample"
        self.reader = Database(self._read_location(), writable=False)
        self.writer = Database(self.location, writable=True)

    def require_mapping(self) -> None:
        """Only a database laid out like the sample shop needs no mapping."""
        if self.is_sample or self.supplies.policy.customers.profiles:
            return
        from portvakt_tools.customers.checking import misfits

        if self.reader.transact(lambda connection: misfits(connection, self.mapping)):
            raise SetupError(
                f"The policy does not say where {self.location.address} keeps its customers. "
                "Draft a mapping with `portvakt policy init --database URL`, and use that policy."
            )

    @cached_property
    def stripe(self) -> "StripeRefunds | None":
        if self.mapping.refund_to != "stripe":
            return None
        from portvakt_tools.customers.stripe_refunds import StripeRefunds

        return StripeRefunds(self.mapping.stripe, self.supplies.environment)

    def target(self, customer_id: str | None) -> str:
        return f"customer:{self._name}:{customer_id}"

    async def read(self, work: Callable[[Records], T]) -> T:
        return await anyio.to_thread.run_sync(self._transact, self.reader, work)

    async def write(self, work: Callable[[Records], T]) -> T:
        return await anyio.to_thread.run_sync(self._transact, self.writer, work)

    async def customer(self, context: Context) -> Customer:
        return await self.read(lambda records: records.customer(context.customer))

    def shown(self, fields: Mapping[str, str | None]) -> Json:
        return {name: value and self._shown(name, value) for name, value in fields.items()}

    def close(self) -> None:
        self.reader.close()
        self.writer.close()

    def _shown(self, name: str, value: str) -> str:
        value = self.supplies.masks.field(name, value)
        if len(value) <= MAX_FIELD_CHARACTERS:
            return value
        # Masked first, since half a secret is not recognised.
        start = self.supplies.masks.mask(value)[:MAX_FIELD_CHARACTERS]
        return f"{start}… [cut: {len(value)} characters in all]"

    def _read_location(self) -> Location:
        variable = self.mapping.read_url_variable
        if variable is None:
            return self.location
        url = self.supplies.environment.get(variable)
        # A replica that lags would show an old address, or a customer who has been deleted.
        if not url or locate(url).address != self.location.address:
            raise SetupError(f"Set {variable} to a URL of the database {self.location.address}.")
        return locate(url)

    def _transact(self, database: Database, work: Callable[[Records], T]) -> T:
        def on(connection: Connection) -> T:
            return work(Records(connection, self.mapping))

        if self.is_sample and self.location.path and not self.location.path.exists():
            sample.create(self.location.path)
        return database.transact(on)


class ShopTool(TypedTool[ModelT, WorkT]):
    trust = Trust.OWN
    needs_customer = True

    def __init__(self, shop: Shop) -> None:
        self.shop = shop

    async def close(self) -> None:
        self.shop.close()


class ChangeTool(ShopTool[ModelT, WorkT]):
    def targets(self, arguments: ModelT, context: Context) -> tuple[str, ...]:
        return (self.shop.target(context.customer),) if context.customer else ()

    async def write(self, context: Context, work: Callable[[Records], T]) -> T:
        """The only way from an agent's call to a connection that can write."""
        if self.permission not in context.permissions:
            raise DeniedError(f"Without {self.permission}, the customer database is read-only.")
        return await self.shop.write(work)
