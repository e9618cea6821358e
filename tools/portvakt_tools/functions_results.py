"""From what a function returns to a result that can be masked, scanned and fenced."""

import json
import re
from functools import partial, reduce
from itertools import chain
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
    # Keys that are others' words or a secret need the fence and the masks that text gets.
    keys = _keys(data)
    listed = "\n".join(keys)
    may_hold_prose = trust is not Trust.OWN and not all(map(_FIELD_NAME.fullmatch, keys))
    if may_hold_prose or masks.mask(listed) != listed:
        return Result(json.dumps(data, ensure_ascii=False, indent=1))
    return Result(data=data, fence_at=partial(_holds_words, data))


def _keys(data: Json) -> set[str]:
    keys: set[str] = set()
    level: list[Any] = [data]
    while level:
        objects = [it for it in level if type(it) is dict]
        keys.update(*objects)
        inner = chain(*map(dict.values, objects), *(it for it in level if type(it) is list))
        level = [it for it in inner if type(it) in (dict, list)]
    return keys


def _holds_words(data: Json, location: tuple[str | int, ...]) -> bool:
    value: Any = data
    return not _NUMBER_OR_TIME.fullmatch(reduce(getitem, location, value))
