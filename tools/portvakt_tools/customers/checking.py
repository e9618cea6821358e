"""Faults in the set-up, each with its fix."""

from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import anyio

from portvakt_policies.errors import PortvaktError
from portvakt_policies.sections.customers import Customers
from portvakt_tools.contract import Supplies
from portvakt_tools.customers.database import Connection
from portvakt_tools.customers.records import mapped
from portvakt_tools.customers.shop import Shop


def _named_columns(mapping: Customers) -> Iterator[tuple[str, str, list[str | None]]]:
    """Each part of the mapping, with its table and columns. The first column is searched by."""
    profiles = mapped(mapping.profiles)
    shown = [column for columns in profiles.columns.values() for column in columns]
    yield "profiles", profiles.table, [profiles.id, *shown]
    if o := mapping.orders:
        columns = [o.customer, o.id, o.total, o.date, o.currency, o.status, o.refunded, o.payment]
        yield "orders", o.table, [*columns, *o.fields.values()]
    if r := mapping.refunds:
        columns = [r.order, r.amount, r.time, r.call, r.customer, r.currency]
        yield "refunds", r.table, [*columns, *r.constants]
    for part, mark in (("tombstones", mapping.tombstones), ("revocations", mapping.revocations)):
        if mark:
            yield part, mark.table or profiles.table, [mark.customer, mark.column]


def misfits(connection: Connection, mapping: Customers) -> list[str]:
    """Tables and columns that the mapping names and the database lacks."""
    from difflib import get_close_matches

    def missing(what: str, name: str, known: list[str]) -> str:
        spellings = {other.lower(): other for other in known}
        close = get_close_matches(name.lower(), spellings, n=1)
        fix = f"Did you mean {spellings[close[0]]!r}?" if close else "Correct it, or grant SELECT."
        return f"{what} {name!r} is not in the database. {fix}"

    schema: dict[str, list[str]] = {}
    for table, column, *_ in connection.columns():
        schema.setdefault(connection.folded(table), []).append(connection.folded(column))
    found = []
    for part, table, columns in _named_columns(mapping):
        name = connection.folded(table)
        known = schema.get(name) or schema.get(name.rpartition(".")[2])
        if known is None:
            found.append(missing(f"customers.{part}: the table", table, list(schema)))
            continue
        found += [
            missing(f"customers.{part}: the column", column, known)
            for column in filter(None, columns)
            if connection.folded(column) not in known
        ]
    return found


def _unindexed(connection: Connection, mapping: Customers) -> list[str]:
    return [
        f"customers.{part}: every call reads all of {table}. Add an index on {column}."
        for part, table, (column, *_) in _named_columns(mapping)
        if column and connection.lacks_index(table, column)
    ]


async def _faults(supplies: Supplies) -> list[str]:
    found: list[str] = []

    async def attempt(step: Callable[[], Awaitable[None]]) -> None:
        try:
            await step()
        except PortvaktError as error:
            found.append(f"{error} ({error.quoted})" if error.quoted else str(error))

    async def database_and_stripe() -> None:
        shop = Shop(supplies)
        try:
            shop.require_mapping()
            if not shop.is_sample:
                found.extend(
                    shop.reader.transact(
                        lambda db: misfits(db, shop.mapping) or _unindexed(db, shop.mapping)
                    )
                )
            if shop.stripe:
                await shop.stripe.check()
        finally:
            shop.close()

    async def mail() -> None:
        from portvakt_tools.customers.post import Post

        async with Post(supplies).opened():
            pass

    await attempt(database_and_stripe)
    await attempt(mail)
    return found


def faults(supplies: Supplies) -> list[str]:
    # In a thread, since the caller may be running an event loop already.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: anyio.run(_faults, supplies)).result()
