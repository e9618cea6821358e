"""From what a function returns to a result that can be masked, scanned and fenced."""

import json
import re
from collections.abc import Iterator
from functools import partial, reduce
from operator import getitem
from typing import Any

from pydantic_core import to_json

from portvakt_policies.errors import FailedError
from portvakt_policies.vocabulary import Json, Trust
from portvakt_tools.contract import Masks, Result

MAX_RESULT_BYTES = 5_000_000
_FIELD_NAME = re.compile(r"\w{1,32}", re.ASCII)
_NUMBER_OR_TIME = re.compile(r"[0-9:.+TZ-]{1,40}")


def as_json(value: object) -> Any:
    try:
        encoded = to_json(value, inf_nan_mode="null", bytes_mode="base64")
    except ValueError as error:
        raise FailedError("Its result cannot be written as JSON. Tell the user.") from error
    if len(encoded) > MAX_RESULT_BYTES:
        raise FailedError(f"Its result is over {MAX_RESULT_BYTES // 10**6} MB. Ask for less.")
    return json.loads(encoded)


def result_of(value: Any, trust: Trust, masks: Masks) -> Result:
    """`value` is plain JSON."""
    if value is None:
        return Result("Done, with no result.", trust=Trust.OWN)
    if isinstance(value, str):
        return Result(value)
    data = value if isinstance(value, dict) else {"result": value}
    # A structure's keys can be neither masked nor fenced, but text can.
    keys = set(_keys(data))
    listed = "\n".join(keys)
    may_hold_prose = trust is not Trust.OWN and not all(map(_FIELD_NAME.fullmatch, keys))
    if may_hold_prose or masks.mask(listed) != listed:
        return Result(json.dumps(data, ensure_ascii=False, indent=1))
    return Result(data=data, fence_at=partial(_holds_words, data))


def _keys(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict | list):
                yield from _keys(item)


def _holds_words(data: Json, location: tuple[str | int, ...]) -> bool:
    value: Any = data
    return not _NUMBER_OR_TIME.fullmatch(reduce(getitem, location, value))
