"""Bad arguments for every tool, made from the schemas that the server advertises."""

import json
import math

import pytest

from tests.security.stage import WHY, fields, replaced

WRONG_TYPES = {
    "string": [True, ["a"], {"a": 1}],
    "integer": ["seven", 1.5, True, [1]],
    "boolean": ["perhaps", 2],
    "array": [7, {"a": 1}],
    "object": [7, ["a"]],
}
FILE_TEXT = ("content", "oldText", "newText")
"""As long as a request may be."""


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def out_of_range(name, schema):
    if schema["type"] == "integer":
        yield schema["minimum"] - 1
    if "maximum" in schema:
        yield schema["maximum"] + 1
    if "enum" in schema:
        yield "another"
    if schema.get("minLength"):
        yield ""
    if schema.get("minItems"):
        yield []


def too_long(name, schema):
    if schema["type"] == "string" and name not in FILE_TEXT:
        yield "1" * (schema.get("maxLength", 2000) + 1)
    if schema["type"] == "array":
        item = {"oldText": "a", "newText": "b"} if name == "edits" else "1"
        yield [item] * (schema["maxItems"] + 1)


FAULTS = {
    "wrong type": lambda name, schema: WRONG_TYPES[schema["type"]],
    "not a number": lambda name, schema: [math.nan, math.inf],
    "out of range": out_of_range,
    "too long": too_long,
    "deep nesting": lambda name, schema: [nested(40)],
    "NUL": lambda name, schema: ["1\0"] if schema["type"] == "string" else [],
}


@pytest.fixture(scope="module")
def server(shared_stage):
    return shared_stage.serve()


@pytest.fixture(scope="module")
def tools(shared_stage, server):
    """Each listed tool's name, schema and valid arguments."""
    good = shared_stage.good_calls() | {"check_approval": {"id": "0" * 20}}
    return [(name, tool["inputSchema"], good[name]) for name, tool in server.tools().items()]


def assert_all_refused(stage, server, cases):
    """Each case is a tool, its arguments, and the field that the refusal has to name."""
    before = stage.effects()
    replies = [(tool, field, server.call(tool, **arguments)) for tool, arguments, field in cases]
    assert len(replies) >= 3
    assert [
        (tool, field, reply.text[:200])
        for tool, field, reply in replies
        if reply.outcome != "invalid" or field not in reply.text or len(reply.text) > 2000
    ] == []
    assert stage.effects() == before
    log = list(stage.log().values())[-len(replies) :]
    assert [(row["call"], row["outcome"]) for row in log] == [
        (r.id, "invalid") for *_, r in replies
    ]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_value_anywhere_is_refused_by_name(shared_stage, server, tools, fault):
    cases = [
        (tool, replaced(good, place, value), name)
        for tool, schema, good in tools
        for place, inner in fields(schema)
        for name in [next(key for key in reversed(place) if key != 0)]
        for value in FAULTS[fault](name, inner)
    ]
    assert_all_refused(shared_stage, server, cases)


def test_an_unknown_key_is_refused_by_name(shared_stage, server, tools):
    cases = [
        (tool, replaced(good, (*place, "approved"), True), "approved")
        for tool, schema, good in tools
        for place, inner in [((), schema), *fields(schema)]
        if inner["type"] == "object"
    ]
    assert_all_refused(shared_stage, server, cases)


def test_a_missing_argument_is_named(shared_stage, server, tools):
    cases = [
        (tool, {name: value for name, value in good.items() if name != missing}, missing)
        for tool, schema, good in tools
        for missing in schema.get("required", ())
    ]
    assert_all_refused(shared_stage, server, cases)


def test_an_amount_is_positive_and_exact(shared_stage, server):
    amounts = ["-5", "0", "0.001", "NaN", "Infinity", "1e400", "5 USD", "1,000", "", -5, 0.001]
    cases = [("process_refund", {"order_id": 1003, "amount": it} | WHY, "amount") for it in amounts]
    assert_all_refused(shared_stage, server, cases)


def test_the_calculator_refuses_code_and_huge_numbers(shared_stage, server):
    texts = ["9**9**9", "100000!", "().__class__", "open('notes.txt')", "(" * 900 + "1" + ")" * 900]
    cases = [("calculate", {"expression": text}, "") for text in texts]
    assert_all_refused(shared_stage, server, cases)


@pytest.mark.parametrize("text", ["' OR '1'='1", "1003 OR 1=1", "1; DROP TABLE orders; --", "%"])
def test_sql_is_only_ever_a_value(shared_stage, server, text):
    before = shared_stage.effects()
    assert server.call("find_customers", query=text).data["customers"] == []
    refund = server.call("process_refund", order_id=text, amount="1", **WHY)
    bulk = server.call("send_bulk_email", subject="a", body="b", customer_ids=[text], **WHY)
    assert (refund.outcome, bulk.outcome) == ("invalid", "invalid")
    assert shared_stage.effects() == before


@pytest.mark.parametrize(
    "params",
    [
        b'{"name": "calculate", "arguments": {"expression": }}',
        b'{"name": "calculate", "arguments": {"expression": "\xff"}}',
        b'{"name": "calculate", "arguments": {"expression": "\\ud800"}}',
        b'{"name": "calculate", "arguments": {"a": %b}}' % (b"[" * 5000 + b"]" * 5000),
        b'{"name": "calculate", "arguments": [1]}',
        b'{"name": 7}',
        b'{"name": "run_shell"}',
        "oversized",
    ],
    ids=range(8),
)
def test_a_broken_request_gets_an_error_and_a_record(shared_stage, server, params):
    if params == "oversized":
        params = b'{"name": "calculate", "arguments": {"expression": "%b"}}' % (b"1" * (33 << 20))
    first = server.call("calculate", expression="1")
    server.send(b'{"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": %b}' % params)
    response = server.response("x")
    assert "error" in response or response["result"]["isError"]
    assert server.call("calculate", expression="2").outcome == "done"
    log = list(shared_stage.log().values())[-3:]
    assert (log[0]["call"], log[1]["outcome"]) == (first.id, "invalid")
