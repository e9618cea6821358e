from typing import Literal

import pytest
from pydantic import BaseModel

from portvakt.middleware.convert import convert
from portvakt_tools.schemas import flatten


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("integer", "5", 5),
        ("integer", 5.0, 5),
        ("integer", "5.5", 5.5),
        ("integer", "five", "five"),
        ("integer", "007", "007"),
        ("integer", "true", "true"),
        ("number", "0.1", 0.1),
        ("number", "0.12345678901234567890", "0.12345678901234567890"),
        ("number", "1e999", "1e999"),
        ("boolean", "false", False),
        ("boolean", "0", "0"),
        ("string", "123", "123"),
        ("string", 123, 123),
        ("array", '["a"]', ["a"]),
        ("array", "{}", "{}"),
        ("object", '{"a": 1}', {"a": 1}),
        (["string", "integer"], "5", "5"),
    ],
)
def test_a_value_is_converted_only_where_nothing_is_lost(kind, given, expected):
    converted = convert(given, {"type": kind})
    assert (converted, type(converted)) == (expected, type(expected))


class Part(BaseModel):
    count: int
    title: Literal["a", "b"] = "a"
    parts: list["Part"] | None = None


class Order(BaseModel):
    parts: list[Part]
    note: str | None = None
    limit: int | None = None


def test_nested_strings_are_converted_and_null_means_absent():
    given = {"parts": '[{"count": "2"}]', "note": "null", "limit": "null", "other": None}
    expected = {"parts": [{"count": 2}], "note": "null", "other": None}
    assert convert(given, flatten(Order.model_json_schema())) == expected


def test_a_recursive_schema_is_flattened_and_keeps_a_property_called_title():
    schema = flatten(Order.model_json_schema())
    part = schema["properties"]["parts"]["items"]["properties"]
    assert schema["properties"]["limit"] == {"type": "integer"}
    assert part["title"]["enum"] == ["a", "b"]
    assert part["parts"] == {"type": "array", "items": {}}
