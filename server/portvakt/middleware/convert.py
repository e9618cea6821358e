"""Hosts send numbers, lists and objects as JSON strings. Convert them where nothing is lost."""

import json
from decimal import Decimal
from typing import Any

_JSON_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


def convert(value: Any, schema: Any) -> Any:
    """Follows only the flat schema, so it goes no deeper than that does."""
    if not isinstance(schema, dict):
        return value
    wanted = schema.get("type")
    if wanted == "string":
        return value
    types = _types(schema)
    if isinstance(value, str) and types and "string" not in types:
        value = _decoded(value, types)
    if type(value) is float and "integer" in types and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, list) and "items" in schema:
        return [convert(item, schema["items"]) for item in value]
    if isinstance(value, dict) and (properties := schema.get("properties")):
        required = schema.get("required", ())
        return {
            name: convert(item, properties.get(name))
            for name, item in value.items()
            if name in required or not _means_absent(item, properties.get(name))
        }
    return value


def _types(schema: dict[str, Any]) -> set[str]:
    """Empty if any type will do."""
    if options := schema.get("anyOf") or schema.get("oneOf"):
        each = [_types(option) if isinstance(option, dict) else set() for option in options]
        return set().union(*each) if all(each) else set()
    wanted = schema.get("type", ())
    types = {wanted} if isinstance(wanted, str) else set(wanted)
    return types | {"integer"} if "number" in types else types


def _means_absent(value: Any, schema: Any) -> bool:
    if (value is not None and value != "null") or not isinstance(schema, dict):
        return False
    types = _types(schema) | ({"null"} if schema.get("nullable") is True else set())
    return bool(types) and "null" not in types and (value is None or "string" not in types)


def _decoded(text: str, types: set[str]) -> Any:
    try:
        value = json.loads(text, parse_float=_exact_float)
    except (ValueError, ArithmeticError, RecursionError):
        return text
    kind = _JSON_TYPES.get(type(value))
    return value if kind in types or (kind == "number" and "integer" in types) else text


def _exact_float(digits: str) -> float:
    if Decimal(repr(number := float(digits))) != Decimal(digits):
        raise ValueError("digits would be lost")
    return number
