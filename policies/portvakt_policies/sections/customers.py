"""The `[customers]` table: where the operator's database keeps what."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from portvakt_policies.section import Duration, Section, VariableName
from portvakt_policies.sections.mail import is_loopback

URL_VARIABLE = "PORTVAKT_CUSTOMERS_URL"
SQL_NAME = re.compile(r'[^"`?%\x00-\x1f]{1,128}')
_TAKEN = {"id", "name", "email", "reason", "access_revoked"}
_TAKEN_IN_ORDERS = {"id", "date", "status", "total", "refunded", "currency"}


def _sql_name(name: str) -> str:
    if not SQL_NAME.fullmatch(name):
        raise ValueError(f'{name!r} cannot name a table or column; write it without " ` ? or %')
    return name


SqlName = Annotated[str, AfterValidator(_sql_name)]
SqlNames = Annotated[
    tuple[SqlName, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=str | list[str],
    ),
]
FieldName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Constant = bool | int | str


def _refuse_taken(fields: dict[str, str], taken: set[str]) -> dict[str, str]:
    if clashes := sorted(taken & fields.keys()):
        raise ValueError(f"the field name {clashes[0]!r} is taken; choose another")
    return fields


class Profiles(Section):
    table: SqlName = Field(description="The table or view with one row for each customer.")
    id: SqlName = Field(description="The column that `--customer` is matched against.")
    name: SqlNames = Field(default=(), description="The name's column, or its columns in order.")
    email: SqlName | None = Field(default=None, description="The e-mail address's column.")
    fields: dict[FieldName, SqlName] = Field(
        default={},
        description="Further fields to show, and their columns. No other column is shown.",
    )
    editable: tuple[str, ...] = Field(
        default=(), description="The fields that an agent may change."
    )

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """Each field that is shown, with its columns."""
        main = {"name": self.name, "email": (self.email,) if self.email else ()}
        others = {field: (column,) for field, column in self.fields.items()}
        return {field: columns for field, columns in (main | others).items() if columns}

    @field_validator("fields")
    @classmethod
    def _free_names(cls, fields: dict[str, str]) -> dict[str, str]:
        return _refuse_taken(fields, _TAKEN)

    @model_validator(mode="after")
    def _editable_fields_are_plain_columns(self) -> Self:
        for field in self.editable:
            columns = self.columns.get(field, ())
            if len(columns) != 1:
                known = ", ".join(name for name, some in self.columns.items() if len(some) == 1)
                raise ValueError(f"editable: {field!r} is not a one-column field; use {known}")
            if columns[0].lower() == self.id.lower():
                raise ValueError(f"editable: {field!r} is the customer's id; take it out")
            if field != "email" and columns[0].lower() == (self.email or "").lower():
                raise ValueError(f'editable: {field!r} is the e-mail column; write "email"')
        return self


class Orders(Section):
    table: SqlName = Field(description="The table or view with one row for each order.")
    id: SqlName = Field(description="The order id's column.")
    customer: SqlName = Field(description="The customer id's column. It needs an index.")
    total: SqlName = Field(description="The column with what the customer paid.")
    date: SqlName | None = Field(default=None, description="The column that orders are sorted by.")
    currency: SqlName | None = Field(
        default=None, description="The currency code's column, if any."
    )
    status: SqlName | None = Field(default=None, description="The status column, if any.")
    paid_statuses: tuple[str, ...] = Field(
        default=(), description="The statuses of orders that were paid. No other order is refunded."
    )
    refunded: SqlName | None = Field(
        default=None, description="A column with the sum refunded so far, if you keep one."
    )
    payment: SqlName | None = Field(
        default=None, description="The column with the Stripe charge or payment intent."
    )
    fields: dict[FieldName, SqlName] = Field(
        default={}, description="Further fields, and their columns."
    )

    @field_validator("fields")
    @classmethod
    def _free_names(cls, fields: dict[str, str]) -> dict[str, str]:
        return _refuse_taken(fields, _TAKEN_IN_ORDERS)


class Refunds(Section):
    table: SqlName = Field(description="The table with one row for each refund, whoever made it.")
    order: SqlName = Field(description="The order id's column. It needs an index.")
    amount: SqlName = Field(description="The amount's column.")
    time: SqlName | None = Field(
        default=None,
        description="The time's column, in UTC. Without it, every refund counts as today's.",
    )
    call: SqlName | None = Field(
        default=None,
        description="A text column for the call's id, which settles doubt after a crash.",
    )
    customer: SqlName | None = Field(
        default=None, description="A column for the customer's id, if any."
    )
    currency: SqlName | None = Field(
        default=None, description="A column for the currency code, if any."
    )
    constants: dict[SqlName, Constant] = Field(
        default={}, description="Other columns of a new row."
    )


class Mark(Section):
    """A fact about a customer: a row in a table of its own, or a column in the profile's row."""

    table: SqlName | None = Field(
        default=None, description="A table in which a row marks a customer."
    )
    customer: SqlName | None = Field(default=None, description="That table's customer id column.")
    column: SqlName | None = Field(
        default=None,
        description="The column that is set: in `table`, or else in the profile's row.",
    )
    value: Constant | None = Field(
        default=None, description="What a profile's column is set to. By default, the time."
    )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        in_table = self.table and self.customer and self.value is None
        in_profile = self.column and not self.table and not self.customer
        if not (in_table or in_profile):
            raise ValueError(
                "give `table` and `customer` (and perhaps a time `column`), "
                "or a profile's `column` (and perhaps a `value`)"
            )
        return self


class Stripe(Section):
    key_variable: VariableName = Field(
        default="STRIPE_API_KEY", description="The environment variable that holds the Stripe key."
    )
    url: str = Field(default="https://api.stripe.com", description="The address of Stripe's API.")

    @field_validator("url")
    @classmethod
    def _private_on_the_way(cls, url: str) -> str:
        parts = urlsplit(url)
        local = parts.scheme == "http" and is_loopback(parts.hostname or "")
        if "@" in parts.netloc or not (parts.scheme == "https" or local):
            raise ValueError("write an https:// address with no user name or password")
        return url.rstrip("/")


class Customers(Section):
    url: str | None = Field(
        default=None, description="`sqlite:///PATH` or `postgresql://…`, without a password."
    )
    url_variable: VariableName = Field(
        default=URL_VARIABLE, description="A variable that holds the URL. If set, it wins."
    )
    read_url_variable: VariableName | None = Field(
        default=None,
        description="A variable with the URL of a role that can only read, used for reads.",
    )
    currency: Annotated[str, Field(pattern=r"^[A-Za-z]{3}$"), AfterValidator(str.upper)] | None = (
        Field(default=None, description="The currency of orders that have no currency column.")
    )
    minor_units: bool = Field(default=False, description="Whether amounts are stored in cents.")
    refund_to: Literal["database", "stripe"] = Field(
        default="database", description="Where refunds go."
    )
    refund_hold: Duration = Field(default=300, description="How long a refund can be cancelled.")
    profiles: Profiles | None = Field(default=None, description="Where customers are.")
    orders: Orders | None = Field(default=None, description="Where orders are.")
    refunds: Refunds | None = Field(default=None, description="Where refunds are.")
    tombstones: Mark | None = Field(
        default=None, description="How a customer is marked as deleted."
    )
    revocations: Mark | None = Field(
        default=None, description="How a customer's access is revoked."
    )
    stripe: Stripe = Field(default_factory=Stripe, description="Used if refunds go to Stripe.")

    @property
    def can_refund(self) -> bool:
        return self.orders is not None and (self.refund_to == "stripe" or self.refunds is not None)

    @field_validator("url")
    @classmethod
    def _no_password(cls, url: str | None) -> str | None:
        if url and re.search(r"^postgres\w*://[^/@]*:.*@|[?&](ssl)?password=", url, re.IGNORECASE):
            raise ValueError("holds a password; put the URL in the variable PORTVAKT_CUSTOMERS_URL")
        return url

    @model_validator(mode="after")
    def _complete(self) -> Self:
        orders, marks = self.orders, [mark for mark in (self.tombstones, self.revocations) if mark]
        if self.profiles is None and (orders or marks):
            raise ValueError("add [customers.profiles], which the rest of the mapping builds on")
        if orders is None and self.refunds:
            raise ValueError("add [customers.orders], which refunds refer to")
        if orders and not (orders.currency or self.currency):
            raise ValueError('name the orders\' currency, like currency = "USD", or its column')
        if orders and self.can_refund and bool(orders.status) != bool(orders.paid_statuses):
            raise ValueError("orders.status and orders.paid_statuses go together; give both")
        if self.refund_to == "stripe" and not (orders and orders.payment):
            raise ValueError("refunds to Stripe need the column orders.payment")
        if self.profiles:
            guarded = {mark.column.lower() for mark in marks if mark.column and not mark.table}
            for field in self.profiles.editable:
                if self.profiles.columns[field][0].lower() in guarded:
                    raise ValueError(f"{field!r} marks deletion or revocation: not for `editable`")
        return self
