"""The mapped tables, within one transaction. Names come from the policy; values are parameters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from portvakt_policies.errors import FailedError, InvalidError, SetupError
from portvakt_policies.sections.customers import Customers, Mark
from portvakt_policies.sections.mail import mail_address
from portvakt_tools.customers import money
from portvakt_tools.customers.database import Connection, Row, WrongTypeError

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Customer:
    id: str
    key: Any
    """The id as it is stored."""
    fields: dict[str, str | None]

    @property
    def address(self) -> str | None:
        """None unless the record holds exactly one usable e-mail address."""
        try:
            return mail_address((self.fields.get("email") or "").strip())
        except ValueError:
            return None


@dataclass(frozen=True, slots=True)
class Order:
    id: str
    key: Any
    total: Decimal | None
    refunded: Decimal
    currency: str
    date: str | None
    status: str | None
    payment: str | None
    fields: dict[str, str | None]


def mapped(part: T | None) -> T:
    if part is None:
        raise SetupError("The policy's [customers] mapping does not cover this. Add to it.")
    return part


def as_text(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is None else str(value)


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"


def _within_a_day(value: object) -> bool:
    """A time that cannot be read counts as recent, which can only lead to a question."""
    try:
        if isinstance(value, int | float):
            time = datetime.fromtimestamp(value, UTC)
        else:
            time = datetime.fromisoformat(str(value))
            if len(str(value)) == len(str(date.min)):
                time += timedelta(days=1)
        return datetime.now(UTC) - time.replace(tzinfo=time.tzinfo or UTC) < timedelta(days=1)
    except (ValueError, OverflowError, OSError):
        return True


def _slots(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


class Records:
    def __init__(self, connection: Connection, mapping: Customers) -> None:
        self._db = connection
        self._mapping = mapping
        self._profiles = mapped(mapping.profiles)

    def find_customer(
        self, customer_id: str, *, lock: bool = False, deleted_too: bool = False
    ) -> Customer | None:
        """Only the stored spelling of an id matches, so "04" is no second name for 4."""
        try:
            found = self._customers(
                f"{self._column('c', self._profiles.id)} IN (?, ?)",
                self._db.spellings(customer_id),
                self._db.row_lock if lock else "",
                deleted_too=deleted_too,
            )
        except WrongTypeError:
            return None
        return self._only([one for one in found if one.id == customer_id], "profiles")

    def customer(
        self, customer_id: str | None, *, lock: bool = False, deleted_too: bool = False
    ) -> Customer:
        found = customer_id and self.find_customer(customer_id, lock=lock, deleted_too=deleted_too)
        if not found:
            raise FailedError(
                "There is no customer with this session's id. "
                "The operator can check it: it must be written exactly as it is stored."
            )
        return found

    def everyone(self, limit: int) -> list[Customer]:
        return self._customers("1 = 1", (), self._first(limit))

    def with_address(self, address: str) -> list[Customer]:
        column = self._column("c", mapped(self._profiles.email))
        return self._customers(f"{column} IN (?, ?)", (address, address.lower()), deleted_too=True)

    def search(self, words: Sequence[str], columns: Sequence[str], limit: int) -> list[Customer]:
        """Those with every word in one of the columns."""
        tests = [
            [self._db.contains(self._column("c", column), word) for column in columns]
            for word in words
        ]
        condition = " AND ".join(f"({' OR '.join(sql for sql, _ in some)})" for some in tests)
        patterns = [pattern for some in tests for _, pattern in some]
        return self._customers(condition, patterns, self._first(limit))

    def update(self, customer: Customer, values: Mapping[str, str | None]) -> None:
        columns = self._profiles.columns
        changes = {columns[field][0]: value for field, value in values.items()}
        self._update(self._profiles.table, self._profiles.id, customer.key, changes)

    def orders(self, customer: Customer, limit: int, offset: int = 0) -> list[Order]:
        orders = mapped(self._mapping.orders)
        by_date = f"{self._column('o', orders.date)} DESC NULLS LAST, " if orders.date else ""
        ending = f" ORDER BY {by_date}{self._column('o', orders.id)} DESC LIMIT ? OFFSET ?"
        return self._orders(self._order_rows(customer, ending, (limit, offset)))

    def order(self, customer: Customer, order_id: str, *, lock: bool = False) -> Order:
        """With `lock`, nobody else can refund the order until the transaction ends."""
        ending = f" AND {self._column('o', mapped(self._mapping.orders).id)} IN (?, ?)"
        ending += self._db.row_lock if lock else ""
        try:
            rows = self._order_rows(customer, ending, self._db.spellings(order_id))
        except WrongTypeError:
            rows = []
        row = self._only([row for row in rows if as_text(row[0]) == order_id], "orders")
        if row is None:
            raise InvalidError("This customer has no such order. get_order_history lists the ids.")
        if lock:
            self._db.lock_table(mapped(self._mapping.refunds).table)
        return self._orders([row])[0]

    def payments(self, customer: Customer) -> set[str]:
        return {str(row[5]) for row in self._order_rows(customer, "", ()) if row[5]}

    def refunded_today(self, customer: Customer, currency: str) -> Decimal:
        orders, refunds = mapped(self._mapping.orders), self._mapping.refunds
        if refunds is None:
            return Decimal(0)
        rows = self._db.rows(
            f"SELECT {self._columns('r', (refunds.amount, refunds.time))}, "
            f"{self._column('o', orders.currency)} FROM {self._db.table(orders.table)} o "
            f"JOIN {self._db.table(refunds.table)} r "
            f"ON {self._column('r', refunds.order)} = {self._column('o', orders.id)} "
            f"WHERE {self._column('o', orders.customer)} = ?",
            (self._db.parameter(customer.key),),
        )
        recent = (
            self._refund_amount(amount, currency)
            for amount, time, code in rows
            if self._currency(code) == currency and _within_a_day(time)
        )
        return sum(recent, Decimal(0))

    def add_refund(self, customer: Customer, order: Order, amount: Decimal, call: str) -> None:
        orders, refunds = mapped(self._mapping.orders), mapped(self._mapping.refunds)
        before = self._refund_sums([order.key], {order.id: order.currency})[order.id]
        row = {
            refunds.order: self._db.parameter(order.key),
            refunds.amount: self._storable(amount, order.currency),
            refunds.time: _now(),
            refunds.call: call,
            refunds.customer: self._db.parameter(customer.key),
            refunds.currency: order.currency,
        }
        constants = {name: self._db.parameter(value) for name, value in refunds.constants.items()}
        self._insert(refunds.table, {**constants, **{k: v for k, v in row.items() if k}})
        if self._refund_sums([order.key], {order.id: order.currency})[order.id] != before + amount:
            raise FailedError("The refunds table cannot hold this exact amount. Nothing changed.")
        if orders.refunded:
            total = self._storable(order.refunded + amount, order.currency)
            self._update(orders.table, orders.id, order.key, {orders.refunded: total})

    def has_refund(self, order_id: str, call: str) -> bool:
        """Waits for a commit that is still on its way."""
        refunds = mapped(self._mapping.refunds)
        self._db.lock_table(refunds.table)
        return bool(
            self._db.rows(
                f"SELECT 1 FROM {self._db.table(refunds.table)} r "
                f"WHERE {self._column('r', refunds.order)} IN (?, ?) "
                f"AND {self._column('r', mapped(refunds.call))} = ?",
                (*self._db.spellings(order_id), call),
            )
        )

    def stamp(self, mark: Mark, customer: Customer) -> str | None:
        """What tells this marking from another. None if the customer is not marked."""
        condition, parameters = self._marked(mark)
        key = self._db.parameter(customer.key)
        if not self._db.rows(
            f"SELECT 1 FROM {self._db.table(self._profiles.table)} c "
            f"WHERE {condition} AND {self._column('c', self._profiles.id)} = ?",
            (*parameters, key),
        ):
            return None
        return ", ".join(sorted(map(str, self.mark_values(mark, customer))))

    def mark_values(self, mark: Mark, customer: Customer) -> list[Any]:
        table, column = mark.table or self._profiles.table, mark.customer or self._profiles.id
        rows = self._db.rows(
            f"SELECT {self._column('m', mark.column)} FROM {self._db.table(table)} m "
            f"WHERE {self._column('m', column)} = ?",
            (self._db.parameter(customer.key),),
        )
        return [value for (value,) in rows]

    def mark(self, mark: Mark, customer: Customer) -> None:
        value = _now() if mark.value is None else self._db.parameter(mark.value)
        values = {mark.column: value} if mark.column else {}
        if mark.table:
            key = self._db.parameter(customer.key)
            self._insert(mark.table, {mapped(mark.customer): key, **values})
        else:
            self._update(self._profiles.table, self._profiles.id, customer.key, values)

    def unmark(self, mark: Mark, customer: Customer, earlier: object) -> None:
        if mark.table:
            table, column = self._db.table(mark.table), self._db.quote(mapped(mark.customer))
            key = self._db.parameter(customer.key)
            self._db.rows(f"DELETE FROM {table} WHERE {column} = ?", (key,))
        else:
            values = {mapped(mark.column): self._db.parameter(earlier)}
            self._update(self._profiles.table, self._profiles.id, customer.key, values)

    def _customers(
        self, condition: str, values: Sequence[Any], ending: str = "", *, deleted_too: bool = False
    ) -> list[Customer]:
        fields = self._profiles.columns
        columns = list(dict.fromkeys(name for names in fields.values() for name in names))
        if self._mapping.tombstones and not deleted_too:
            deleted, parameters = self._marked(self._mapping.tombstones)
            condition, values = f"{condition} AND NOT {deleted}", (*values, *parameters)
        rows = self._db.rows(
            f"SELECT {self._columns('c', (self._profiles.id, *columns))} "
            f"FROM {self._db.table(self._profiles.table)} c WHERE {condition}{ending}",
            values,
        )
        customers = []
        for key, *cells in rows:
            texts = dict(zip(columns, map(as_text, cells), strict=True))
            shown = {
                field: texts[names[0]]
                if len(names) == 1
                else " ".join(filter(None, map(texts.get, names)))
                for field, names in fields.items()
            }
            customers.append(Customer(as_text(key) or "", key, shown))
        return customers

    def _first(self, limit: int) -> str:
        return f" ORDER BY {self._column('c', self._profiles.id)} LIMIT {limit:d}"

    def _marked(self, mark: Mark) -> tuple[str, tuple[Any, ...]]:
        if mark.table:
            same = f"{self._column('m', mark.customer)} = {self._column('c', self._profiles.id)}"
            return f"EXISTS (SELECT 1 FROM {self._db.table(mark.table)} m WHERE {same})", ()
        column = self._column("c", mark.column)
        if mark.value is None:
            return f"({column} IS NOT NULL)", ()
        return f"({column} IS NOT DISTINCT FROM ?)", (self._db.parameter(mark.value),)

    def _order_rows(self, customer: Customer, ending: str, values: Sequence[Any]) -> list[Row]:
        o = mapped(self._mapping.orders)
        columns = (o.id, o.total, o.currency, o.date, o.status, o.payment, o.refunded)
        return self._db.rows(
            f"SELECT {self._columns('o', (*columns, *o.fields.values()))} "
            f"FROM {self._db.table(o.table)} o WHERE {self._column('o', o.customer)} = ?{ending}",
            (self._db.parameter(customer.key), *values),
        )

    def _orders(self, rows: Sequence[Row]) -> list[Order]:
        names = mapped(self._mapping.orders).fields
        currencies = {as_text(row[0]) or "": self._currency(row[2]) for row in rows}
        sums = self._refund_sums([row[0] for row in rows], currencies)
        orders = []
        for key, total, code, time, status, payment, running_sum, *cells in rows:
            order_id, currency = as_text(key) or "", self._currency(code)
            order = Order(
                order_id,
                key,
                None if total is None else self._amount(total, currency),
                max(sums[order_id], self._refund_amount(running_sum, currency)),
                currency,
                as_text(time),
                as_text(status),
                as_text(payment),
                dict(zip(names, map(as_text, cells), strict=True)),
            )
            orders.append(order)
        return orders

    def _refund_sums(self, keys: list[Any], currencies: dict[str, str]) -> dict[str, Decimal]:
        """Summed here, since SQLite would add floats."""
        sums = dict.fromkeys(currencies, Decimal(0))
        if (refunds := self._mapping.refunds) and keys:
            for key, amount in self._db.rows(
                f"SELECT {self._columns('r', (refunds.order, refunds.amount))} "
                f"FROM {self._db.table(refunds.table)} r "
                f"WHERE {self._column('r', refunds.order)} IN ({_slots(keys)})",
                [self._db.parameter(key) for key in keys],
            ):
                order_id = as_text(key) or ""
                if order_id not in sums:
                    raise SetupError("customers.refunds.order needs the same type as orders.id.")
                sums[order_id] += self._refund_amount(amount, currencies[order_id])
        return sums

    def _currency(self, code: object) -> str:
        return (as_text(code) or self._mapping.currency or "").strip().upper()

    def _amount(self, value: object, currency: str) -> Decimal:
        amount = money.stored_amount(value)
        return amount.scaleb(-money.places(currency)) if self._mapping.minor_units else amount

    def _refund_amount(self, value: object, currency: str) -> Decimal:
        # Some ledgers write refunds with a minus sign, which must not raise the remainder.
        return abs(self._amount(value or 0, currency))

    def _storable(self, amount: Decimal, currency: str) -> int | str:
        if self._mapping.minor_units:
            return int(amount.scaleb(money.places(currency)))
        return money.written(amount, currency)

    def _column(self, alias: str, name: str | None) -> str:
        return f"{alias}.{self._db.quote(name)}" if name else "NULL"

    def _columns(self, alias: str, names: Iterable[str | None]) -> str:
        return ", ".join(self._column(alias, name) for name in names)

    def _insert(self, table: str, row: Mapping[str, Any]) -> None:
        names, values = ", ".join(map(self._db.quote, row)), list(row.values())
        sql = f"INSERT INTO {self._db.table(table)} ({names}) VALUES ({_slots(values)})"
        self._db.rows(sql, values)

    def _update(self, table: str, column: str, key: Any, changes: Mapping[str, Any]) -> None:
        settings = ", ".join(f"{self._db.quote(name)} = ?" for name in changes)
        changed = self._db.rows(
            f"UPDATE {self._db.table(table)} SET {settings} "
            f"WHERE {self._db.quote(column)} = ? RETURNING 1",
            (*changes.values(), self._db.parameter(key)),
        )
        if len(changed) != 1:
            raise FailedError(f"That would change {len(changed)} rows, not one. Nothing changed.")

    @staticmethod
    def _only(found: Sequence[T], part: str) -> T | None:
        if len(found) > 1:
            raise SetupError(f"Several rows share one id. Map customers.{part}.id to a unique key.")
        return found[0] if found else None
