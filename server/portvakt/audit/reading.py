"""The log as people read it: one row for each call. Reading does not verify."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from portvakt.audit.errors import VerificationError
from portvakt.audit.sealing import HEADER, compact, header_field, indexed, read_body
from portvakt.store.database import Database, Row, Transaction
from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Json

MAX_PAGE = 500
_RECORDS = "audit_records r LEFT JOIN audit_bodies b ON b.number = r.number"
_COLUMNS = ", ".join(f"r.{name}" for name in ("number", *HEADER)) + ", b.body"
_OF_THE_OPENING = ("session", "user", "customer", "arguments", "reason")
_OF_A_STEP = ("approver", "channel", "decision", "note", "message")
# A later record stands in for an opening one that an earlier log holds.
_OPENS = (
    "(r.event IN ('call', 'admin') OR NOT EXISTS "
    "(SELECT 1 FROM audit_records e WHERE e.call = r.call AND e.number < r.number))"
)
# Most calls end with their first record, which spares looking for later ones.
_GOES_ON = "r.outcome NOT IN ('done', 'denied', 'invalid')"

_LATEST_OUTCOME = (
    f"CASE WHEN {_GOES_ON} THEN (SELECT l.outcome FROM audit_records l WHERE l.call = r.call "
    "AND l.outcome <> '' ORDER BY l.number DESC LIMIT 1) ELSE r.outcome END"
)


class Filter(NamedTuple):
    agent: str | None = None
    tool: str | None = None
    session: str | None = None
    customer: str | None = None
    user: str | None = None
    outcome: str | None = None
    """The latest one."""
    since: str | None = None
    """As `sealing.record_time` writes it, like `until`."""
    until: str | None = None
    """The first moment that is left out."""
    text: str | None = None
    policy_loads: bool = True


EVERYTHING = Filter()


def page(
    transaction: Transaction,
    wanted: Filter = EVERYTHING,
    *,
    limit: int = 50,
    before: int | None = None,
    after: int | None = None,
) -> list[Json]:
    """The newest calls, or those next to a row's `index`. Always oldest first."""
    conditions = [(_OPENS, []), *_conditions(wanted)]
    # Going by the bodies' numbers lets the index of sessions give the order.
    number = "r.number" if wanted.session is None else "b.number"
    if before is not None:
        conditions.append((f"{number} < ?", [before]))
    if after is not None:
        conditions.append((f"{number} > ?", [after]))
    where = " AND ".join(sql for sql, _ in conditions)
    found = _rows(
        transaction,
        f"SELECT r.call FROM {_RECORDS} WHERE {where} "
        f"ORDER BY {number} {'DESC' if after is None else 'ASC'} LIMIT ?",
        [*(value for _, values in conditions for value in values), max(0, min(limit, MAX_PAGE))],
    )
    return _calls(transaction, [call for (call,) in found])


def latest(database: Database, wanted: Filter, count: int) -> list[Json]:
    def read(transaction: Transaction) -> list[Json]:
        rows = batch = page(transaction, wanted, limit=count)
        while len(batch) == MAX_PAGE and len(rows) < count:
            batch = page(transaction, wanted, limit=count - len(rows), before=rows[0]["index"])
            rows = batch + rows
        return rows

    return database.read(read)


def pages(database: Database, wanted: Filter = EVERYTHING) -> Iterator[list[Json]]:
    """Every call from the oldest on. No view is held between pages, however slow the reader."""
    after = -1

    def read(transaction: Transaction) -> list[Json]:
        return page(transaction, wanted, limit=MAX_PAGE, after=after)

    while rows := database.read(read):
        yield rows
        after = rows[-1]["index"]


def find_call(transaction: Transaction, call: str) -> Json:
    record_numbers(transaction, call)
    return _calls(transaction, [_call_id(call)])[0]


def record_numbers(transaction: Transaction, call: str) -> list[int]:
    query = "SELECT number FROM audit_records WHERE call = ? ORDER BY number"
    numbers = [number for (number,) in transaction.rows(query, (_call_id(call),))]
    if not numbers:
        raise InvalidError(f"The log has no call {call!r}. `portvakt audit list` shows the ids.")
    return numbers


def acts(transaction: Transaction, since: str, until: str) -> list[Json]:
    """What people did in a period: their decisions, and operators' acts."""
    query = (
        f"SELECT {_COLUMNS} FROM {_RECORDS} WHERE r.event IN ('decision', 'admin') "
        "AND r.time >= ? AND r.time < ? ORDER BY r.number"
    )
    return [_record(row) for row in _rows(transaction, query, (since, until))]


def tally(transaction: Transaction, since: str, until: str) -> list[Row]:
    """Calls that began in a period, as rows of user, agent, latest outcome and number."""
    query = (
        "SELECT CASE WHEN b.number IS NULL THEN '(erased)' ELSE coalesce(b.person, '') END, "
        f"r.agent, {_LATEST_OUTCOME}, count(*) FROM {_RECORDS} WHERE {_OPENS} "
        "AND r.event <> 'admin' AND r.time >= ? AND r.time < ? GROUP BY 1, 2, 3"
    )
    return _rows(transaction, query, (since, until))


def _call_id(typed: str) -> str:
    return header_field(typed.strip().lower())


def _conditions(wanted: Filter) -> Iterator[tuple[str, list[Any]]]:
    for sql, value, stored in (
        ("r.agent = ?", wanted.agent, header_field),
        ("r.tool = ?", wanted.tool, header_field),
        ("r.time >= ?", wanted.since, header_field),
        ("r.time < ?", wanted.until, header_field),
        ("b.session = ?", wanted.session, indexed),
        ("b.person = ?", wanted.user, indexed),
    ):
        if value is not None:
            yield sql, [stored(value)]
    if not wanted.policy_loads:
        yield "NOT (r.event = 'admin' AND r.tool = 'policy.load')", []
    if wanted.outcome is not None:
        yield f"{_LATEST_OUTCOME} = ?", [header_field(wanted.outcome.lower())]
    if wanted.customer is not None:
        yield _in_any_record(*names_customer(wanted.customer))
    if text := wanted.text:
        # The database folds the case of ASCII letters only.
        spellings = {text} if text.isascii() else {text, text.lower(), text.upper(), text.title()}
        like = "lower(r.tool || ' ' || r.rule || ' ' || b.body) LIKE ? ESCAPE '!'"
        yield _in_any_record(" OR ".join([like] * len(spellings)), [*map(_pattern, spellings)])


def names_customer(customer: str) -> tuple[str, list[Any]]:
    """SQL that is true of a body `b` which tells of the customer. LIKE would ignore case."""
    listed = "replace(replace(b.customers, '[\"', ',\"'), '\"]', '\",')"
    name = compact([indexed(customer)]).replace('["', ',"').replace('"]', '",')
    return f"b.customers <> '[]' AND replace({listed}, ?, '') <> {listed}", [name]


def _in_any_record(sql: str, values: list[Any]) -> tuple[str, list[Any]]:
    later = (
        "SELECT 1 FROM audit_records l JOIN audit_bodies b ON b.number = l.number "
        f"WHERE l.call = r.call AND ({sql})"
    )
    return f"({sql} OR ({_GOES_ON} AND EXISTS ({later})))", values * 2


def _pattern(text: str) -> str:
    stored = compact(text.encode(errors="backslashreplace").lower().decode())[1:-1]
    return "%" + stored.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"


def _calls(transaction: Transaction, ids: list[str]) -> list[Json]:
    if not ids:
        return []
    marks = ", ".join("?" * len(ids))
    query = f"SELECT {_COLUMNS} FROM {_RECORDS} WHERE r.call IN ({marks}) ORDER BY r.number"
    grouped = defaultdict(list)
    for row in _rows(transaction, query, ids):
        record = _record(row)
        grouped[record["call"]].append(record)
    return [_merged(records) for records in grouped.values()]


def _rows(transaction: Transaction, query: str, values: Sequence[Any]) -> list[Row]:
    try:
        return transaction.rows(query, values)
    except UnicodeDecodeError:
        raise VerificationError("A record is not text. Run `portvakt audit verify`.") from None


def _record(row: Row) -> Json:
    header = {"index": row[0], **dict(zip(HEADER, map(str, row[1:-1]), strict=True))}
    try:
        body = {"erased": True} if row[-1] is None else read_body(row[-1])
    except (ValueError, TypeError):
        raise VerificationError(
            f"Record {row[0]} is malformed. Run `portvakt audit verify`."
        ) from None
    return {**header, **dict.fromkeys(_OF_THE_OPENING), **body, **header}


def _merged(records: list[Json]) -> Json:
    first = records[0]
    call = first.copy()
    for record in records[1:]:
        call.update({key: value for key, value in record.items() if value not in (None, "", [])})
    call.update({key: first[key] for key in ("index", *HEADER[:-1], *_OF_THE_OPENING)})
    call["steps"] = [
        {key: record[key] for key in ("event", "time", "outcome", "rule", "index")}
        | {key: record[key] for key in _OF_A_STEP if record.get(key) is not None}
        for record in records
    ]
    return call
