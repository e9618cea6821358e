"""A first mapping, guessed from the names in a database's schema."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from portvakt_policies.errors import SetupError
from portvakt_policies.sections.customers import SQL_NAME, URL_VARIABLE
from portvakt_tools.customers.database import Connection, Database
from portvakt_tools.customers.location import locate

# Each list is in order of preference.
_CUSTOMERS = "customer client user account member contact buyer kunde kund"
_ORDERS = "order invoice purchase sale payment transaction booking ordre faktura"
_TOTALS = "total grandtotal totalamount amounttotal ordertotal totalprice amountpaid amount sum"
_TIMES = "placedat orderdate invoicedate orderedat paymentdate date createdat created"
_PAID = "paid shipped delivered complete completed fulfilled succeeded captured partiallyrefunded"
# Only well-known fields are drafted: any other column might hold a secret.
_FIELDS = {
    "company": "company companyname organisation organization",
    "address": "address street streetaddress address1 addressline1",
    "postal_code": "postalcode postcode zip zipcode",
    "city": "city town",
    "state": "state region province",
    "country": "country countrycode",
    "phone": "phone phonenumber telephone mobile",
    "fax": "fax",
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@dataclass
class _Table:
    name: str
    columns: list[str] = field(default_factory=list)
    primary_key: list[str] = field(default_factory=list)
    references: dict[str, str] = field(default_factory=dict)

    @property
    def noun(self) -> str:
        return _plain(self.name.rpartition(".")[2]).removesuffix("s")

    @property
    def id(self) -> str | None:
        return (
            self.primary_key[0] if len(self.primary_key) == 1 else self.column(f"id {self.noun}id")
        )

    def column(self, candidates: str) -> str | None:
        known = {_plain(column): column for column in self.columns}
        return next((known[name] for name in candidates.split() if name in known), None)

    def amount(self, candidates: str) -> str | None:
        return self.column(" ".join(f"{name} {name}cents" for name in candidates.split()))

    def link_to(self, other: "_Table") -> str | None:
        declared = [k for k, table in self.references.items() if table == other.name.lower()]
        by_name = self.column(f"{other.noun}id {other.noun}")
        return declared[0] if declared and by_name not in declared else by_name


def draft_mapping(url: str) -> str:
    """The `[customers]` tables as commented TOML. It only reads, and leaves the password out."""
    location = locate(url)
    database = Database(location, writable=False)
    try:
        parts = database.transact(_guess)
    finally:
        database.close()
    if location.path:
        parts["customers"] = {"url": location.address} | parts["customers"]
    lines = ["# Drafted from the names in the database. Check each line, then run portvakt doctor."]
    if not location.path:
        lines.append(f"# Put the database's URL in the environment variable {URL_VARIABLE}.")
    for name, keys in parts.items():
        lines += [f"[{name}]", *_lines(name, keys), ""]
    if "customers.refunds" not in parts:
        lines += [
            "# No table of refunds was found, so process_refund is not offered. To offer it:",
            "# [customers.refunds]",
            '# table = "refunds"\n# order = "order_id"\n# amount = "amount"\n',
        ]
    return "\n".join(lines)


def _lines(table: str, keys: Mapping[str, Any]) -> Iterator[str]:
    advice = {
        ("customers", "currency"): "A guess: the orders name no currency.",
        ("customers.orders", "total"): "If this is in cents, [customers] needs minor_units = true.",
        ("customers.orders", "paid_statuses"): "Only orders with these can be refunded.",
        ("customers.profiles", "editable"): 'What agents may change, like ["phone"].',
    }
    for key, value in keys.items():
        if value is not None:
            comment = f"  # {advice[table, key]}" if (table, key) in advice else ""
            yield f"{key} = {tomlkit.item(value).as_string()}{comment}"


def _schema(connection: Connection) -> list[_Table]:
    tables: dict[str, _Table] = {}
    for name, column, is_key in connection.columns():
        if SQL_NAME.fullmatch(name) and SQL_NAME.fullmatch(column):
            table = tables.setdefault(name, _Table(name))
            table.columns.append(column)
            table.primary_key += [column] * is_key
    for name, column, other in connection.references():
        if name in tables:
            tables[name].references[column] = other.lower()
    return list(tables.values())


def _likeliest(tables: list[_Table], nouns: str) -> _Table | None:
    ranked = [
        (rank, len(table.name), position)
        for position, table in enumerate(tables)
        for rank, noun in enumerate(nouns.split())
        if table.noun.endswith(noun)
    ]
    return tables[min(ranked)[-1]] if ranked else None


def _guess(connection: Connection) -> dict[str, dict[str, Any]]:
    tables = _schema(connection)
    keyed = [table for table in tables if table.id]
    people = _likeliest(keyed, _CUSTOMERS) or next(
        (table for table in keyed if table.column("email emailaddress")), None
    )
    if people is None:
        raise SetupError(
            "No table in this database looks like one of customers. "
            "Write the mapping by hand: docs/customers.md shows how."
        )
    parts: dict[str, dict[str, Any]] = {"customers": {}} | _profiles(people)
    if deleted := people.column("deletedat deletedon"):
        parts["customers.tombstones"] = {"column": deleted}
    elif deleted := people.column("deleted isdeleted"):
        parts["customers.tombstones"] = {"column": deleted, "value": True}
    sales = [table for table in keyed if table.link_to(people) and table.amount(_TOTALS)]
    sales = [table for table in sales if table is not people and "refund" not in table.noun]
    if (orders := _likeliest(sales, _ORDERS) or next(iter(sales), None)) is None:
        return parts
    total = orders.amount(_TOTALS) or ""
    currency, status = orders.column("currency currencycode"), orders.column("status orderstatus")
    in_cents = _plain(total).endswith("cents")
    parts["customers"] = {"currency": None if currency else "USD", "minor_units": in_cents or None}
    parts["customers.orders"] = {
        "table": orders.name,
        "id": orders.id,
        "customer": orders.link_to(people),
        "total": total,
        "date": orders.column(_TIMES),
        "currency": currency,
        "status": status,
        "refunded": orders.amount("refunded amountrefunded refundedamount totalrefunded"),
    }
    linked = [table for table in tables if table.link_to(orders) and table.amount("amount total")]
    if refunds := _likeliest(linked, "refund"):
        parts["customers.refunds"] = {
            "table": refunds.name,
            "order": refunds.link_to(orders),
            "amount": refunds.amount("amount total"),
            "time": refunds.column(f"refundedat {_TIMES}"),
            "call": refunds.column("call portvaktcall idempotencykey"),
            "customer": refunds.link_to(people),
            "currency": refunds.column("currency currencycode"),
        }
        if status:
            parts["customers.orders"]["paid_statuses"] = _paid_statuses(connection, orders, status)
    return parts


def _profiles(people: _Table) -> dict[str, dict[str, Any]]:
    halves = (people.column("firstname givenname"), people.column("lastname surname familyname"))
    whole = people.column(f"name fullname {people.noun}name contactname displayname")
    return {
        "customers.profiles": {
            "table": people.name,
            "id": people.id,
            "name": whole or list(filter(None, halves)),
            "email": people.column("email emailaddress mail epost"),
            "editable": [],
        },
        "customers.profiles.fields": {
            name: people.column(names) for name, names in _FIELDS.items()
        },
    }


def _paid_statuses(connection: Connection, orders: _Table, column: str) -> list[str]:
    some = f"SELECT {connection.quote(column)} FROM {connection.table(orders.name)} LIMIT 10000"
    found = [str(status) for (status,) in connection.rows(f"SELECT DISTINCT * FROM ({some}) s")]
    return sorted(status for status in found if _plain(status) in _PAID.split()) or ["paid"]
