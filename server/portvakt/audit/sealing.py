"""A record as the bytes that are hashed: a permanent leaf, and a body that can be erased."""

import hmac
import json
import math
import os
import time
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from portvakt.audit.record import Record
from portvakt.inert import inert, inert_line
from portvakt_policies.vocabulary import Json

HEADER = ("time", "call", "event", "agent", "tool", "rule", "outcome")
MAX_FIELD_CHARACTERS = 200
MAX_BODY_BYTES = 2**21
SALT_BYTES = 16
ERASURE = "audit.erase"
RECOVERY = "audit.recover"
_KEPT_OF_A_LARGE_VALUE = 2000
_MAX_DEPTH = 60


def leaf(row: Sequence[Any]) -> str:
    """Join the stored columns. None holds a quote or a backslash, so this is also JSON."""
    return (
        f'{{"v":1,"index":{row[0]},"time":"{row[1]}","call":"{row[2]}","event":"{row[3]}",'
        f'"agent":"{row[4]}","tool":"{row[5]}","rule":"{row[6]}","outcome":"{row[7]}",'
        f'"seal":"{row[8]}"}}'
    )


def seal_of(salt: bytes, body: bytes) -> str:
    return hmac.digest(salt, body, "sha256").hex()


def seal(record: Record, number: int, when: str) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The columns of a record's leaf, and the row of its body."""
    given = record.body
    customers: list[str] = []
    if record.customers or given.get("customer") is not None:
        named = (*record.customers, given.get("customer"))
        customers = sorted({indexed(name) for name in named if name is not None})
    session, user = (
        None if value is None else indexed(value)
        for value in (given.get("session"), given.get("user"))
    )
    first = {"customers": customers, "session": session, "user": user}
    body = _bounded({**first, **given, **first})
    salt = os.urandom(SALT_BYTES)
    fields = [record.call, record.event, record.agent, record.tool, record.rule, record.outcome]
    if not _is_plain("".join(fields)):
        fields = [header_field(field) for field in fields]
    return (
        (number, when, *fields, seal_of(salt, body.encode())),
        (number, compact(customers) if customers else "[]", session, user, salt, body),
    )


def indexed(name: object) -> str:
    """A session, user or customer as both databases can store and index it."""
    text = str(name)
    return (text if text.isascii() and text.isprintable() else inert_line(text))[:500]


def header_field(text: str) -> str:
    escaped = (
        letter if _is_plain(letter) else quote(letter, errors="surrogatepass")
        for letter in text[:MAX_FIELD_CHARACTERS]
    )
    return "".join(escaped)


def _is_plain(text: str) -> bool:
    short = len(text) <= MAX_FIELD_CHARACTERS
    return short and text.isprintable() and '"' not in text and "\\" not in text


@lru_cache(maxsize=4096)
def body_beginning(customers: str, session: str | None, user: str | None) -> str:
    """How a body begins if its row's other columns are true to it."""
    return f'{{"customers":{customers},"session":{compact(session)},"user":{compact(user)}'


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def read_body(text: str) -> Json:
    # Python refuses to convert very long integers, and an argument may be one.
    body = json.loads(text, parse_int=lambda digits: int(digits) if len(digits) < 600 else digits)
    if not isinstance(body, dict):
        raise ValueError("not an object")
    return body


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def record_time(seconds: float) -> str:
    return f"{_second(int(seconds))}.{int(seconds % 1 * 1000):03}Z"


def _bounded(body: Json) -> str:
    data = _encode(body)
    if len(data) > MAX_BODY_BYTES:
        share = MAX_BODY_BYTES // (2 * len(body))
        for key in list(body)[3:]:
            if len(value := _encode(body[key])) > share:
                body[key] = {
                    "bytes": len(value),
                    "sha256": sha256(value).hexdigest(),
                    "beginning": value[:_KEPT_OF_A_LARGE_VALUE].decode(errors="ignore"),
                }
        data = _encode(body)
    text = data.decode()
    if text.isascii() and "\x7f" not in text:
        return text
    # An export is read in terminals, and split into lines by more characters than \n.
    if inert(text) != text:
        for letter in set(text):
            if inert(letter) != letter:
                text = text.replace(letter, json.dumps(letter)[1:-1])
    return text


def _encode(value: object) -> bytes:
    import pydantic_core

    try:
        return pydantic_core.to_json(value, inf_nan_mode="strings")
    except ValueError:
        return pydantic_core.to_json(_tamed(value, _MAX_DEPTH))


def _tamed(value: object, depth: int) -> object:
    """What JSON cannot hold, spelt out. A call is recorded whatever its arguments."""
    if isinstance(value, dict | list | tuple) and not depth:
        return "(nested too deeply)"
    if isinstance(value, dict):
        return {_tamed(str(key), 0): _tamed(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_tamed(item, depth - 1) for item in value]
    finite = isinstance(value, float) and math.isfinite(value)
    if finite or value is None or isinstance(value, int):
        return value
    return str(value).encode(errors="backslashreplace").decode()
