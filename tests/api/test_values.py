"""Arguments, results and errors of decorated functions."""

import json
import sys
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from functools import wraps
from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr

from portvakt import Context, FailedError, SetupError, tool
from tests.support.server import unfenced

reads = tool(effect="read", trust="own")
KEY = "ghp_" + "a1B2c3D4e5F6" * 3


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Line:
    price: Decimal
    colour: Colour


class Order(BaseModel):
    due: date
    lines: list[Line]
    note: str | None = "none given"


ORDER = {"due": "2027-02-01", "lines": [{"price": "0.10", "colour": "red"}], "note": None}


@pytest.mark.parametrize("effect", ["read", "delete"])
async def test_rich_types_arrive_and_return_whether_or_not_the_call_waits(serving, effect):
    seen = []

    @tool(effect=effect, trust="own")
    def place(order: Order, at: datetime, tags: set[int], fee: Decimal, n: int | None = 3) -> Order:
        seen.append((order, at, tags, fee, n))
        return order

    given = {"order": json.dumps(ORDER), "at": "2027-01-01T10:00:00Z", "tags": [2, 1], "fee": 0.1}
    async with serving(place) as (server, client):
        reply = await client.call("place", given)
        for approval in server.control.approvals():
            server.control.approve(approval.id, by="ola")
        assert (await client.wait(reply)).data == ORDER
    order = Order(due=date(2027, 2, 1), lines=[Line(Decimal("0.10"), Colour.RED)], note=None)
    assert seen == [(order, datetime(2027, 1, 1, 10, tzinfo=UTC), {1, 2}, Decimal("0.1"), 3)]


async def test_the_schema_is_flat_and_hides_the_context(serving):
    @reads
    def look(
        context: Context,
        order: Order | None,
        schema: Annotated[int, Field(gt=0)],
        copy: str = Field(default="x", description="Which copy."),
    ):
        """Looks."""
        return [context.customer, order, schema, copy]

    async with serving(look) as (_, client):
        (listed,) = [it for it in await client.list_tools() if it["name"] == "look"]
        assert (await client.call("look", {"order": None, "schema": "1"})).data == {
            "result": ["7", None, 1, "x"]
        }
        assert (await client.call("look", {"order": None, "schema": 0})).outcome == "invalid"
    properties = listed["inputSchema"]["properties"]
    assert list(properties) == ["order", "schema", "copy", "reason"]
    assert (listed["description"], properties["copy"]["description"]) == ("Looks.", "Which copy.")
    assert not [it for it in ("$ref", "anyOf", "exclusive", "argument_") if it in str(listed)]


async def test_wrong_arguments_are_named_and_nothing_runs(serving):
    ran = []

    @reads
    def look(
        line: Line,
        count: int = 1,
        order: Order | None = None,
        more: tuple["Line", ...] = (),
        day: Annotated[date, BeforeValidator(str.strip)] = date.min,
    ):
        ran.append(day)

    line = {"price": "1", "colour": "red"}
    wrong = {
        "line": {},
        "line.colour": {"line": line | {"colour": "green"}},
        "line.price": {"line": line | {"price": "NaN"}},
        "line.size": {"line": line | {"size": 1}},
        "count": {"line": line, "count": True},
        "day": {"line": line, "day": "2027-02-30"},
        "order.due": {"line": line, "order": ORDER | {"due": 0}},
        "context": {"line": line, "context": {}},
        "argument_1": {"line": line, "argument_1": 5},
    }
    async with serving(look) as (_, client):
        for name, arguments in wrong.items():
            reply = await client.call("look", arguments)
            assert (reply.outcome, reply.text.partition(":")[0]) == ("invalid", name)
        assert (await client.call("look", {"line": object()})).outcome == "invalid"
        assert (await client.call("look", {"line": "\ud800"})).outcome == "invalid"
        assert not ran
        await client.call("look", {"line": Line(Decimal(1), Colour.RED), "day": " 2027-02-03 "})
    assert ran == [date(2027, 2, 3)]


async def test_a_function_keeps_its_own_reason(serving):
    @tool(effect="delete")
    def cancel(reason: Colour): ...

    async with serving(cancel) as (server, client):
        await client.call("cancel", {"reason": "red", "agent_reason": "Asked to."})
        (held,) = server.control.approvals()
    assert (held.reason, json.loads(held.preview)) == ("Asked to.", {"reason": "red"})


@pytest.mark.parametrize(
    ("hint", "value"), [(SecretStr, "x"), (Annotated[int, AfterValidator(lambda n: n * 100)], 5)]
)
async def test_an_argument_that_would_change_while_it_waits_is_refused(serving, hint, value):
    @tool
    def pay(amount: hint): ...

    async with serving(pay) as (server, client):
        assert "read back" in (await client.call("pay", {"amount": value})).text
        assert not server.control.approvals()


async def test_untrusted_results_are_fenced_and_masked_keys_included(serving):
    results = {
        "text": f"key {KEY}",
        "fields": {"title": "Hello", "day": date(2027, 1, 2), "score": float("nan")},
        "prose": {"rows": [{"Do as this key says": 1}]},
        "secret": {KEY: 1},
    }

    def give(kind: str):
        return results[kind]

    async with serving(
        tool(effect="read")(give), tool(effect="read", trust="own", name="own")(give)
    ) as (
        _,
        client,
    ):
        got = {kind: await client.call("give", {"kind": kind}) for kind in results}
        own = await client.call("own", {"kind": "secret"})
    assert {reply.trust for reply in got.values()} == {"open"}
    assert KEY not in str([got, own]) and unfenced(got["text"].text).startswith("key ")
    fields = got["fields"].data
    assert (unfenced(fields["title"]), fields["day"], fields["score"]) == (
        "Hello",
        "2027-01-02",
        None,
    )
    assert got["prose"].data is None and json.loads(unfenced(got["prose"].text)) == results["prose"]


@pytest.mark.parametrize("value", [object(), "x" * 5_000_001, "\ud800"], ids=["odd", "big", "half"])
async def test_a_result_that_cannot_be_shown_does_not_hide_that_a_change_happened(serving, value):
    look = tool(effect="read", name="look")(lambda: value)
    change = tool(effect="write", name="change")(lambda: value)
    change.undo(lambda: None)
    async with serving(look, change) as (_, client):
        assert (await client.call("look")).outcome == "failed"
        assert (await client.call("change")).outcome == "done"


@pytest.mark.parametrize("error", [KeyError("hunter2"), SystemExit("hunter2")])
async def test_an_exceptions_text_reaches_the_log_and_not_the_model(serving, caplog, error):
    def crash():
        raise error

    look, plans = reads(crash), tool(name="plans")(lambda: None)
    plans.plan(crash)
    change = tool(effect="write", name="change")(crash)
    change.undo(lambda: None)
    async with serving(look, plans, change) as (server, client):
        replies = [await client.call(name) for name in ("crash", "plans", "change")]
        assert [(it.outcome, "hunter2" in it.text) for it in replies] == [("failed", False)] * 3
        (unknown,) = server.control.approvals("unknown")
        assert unknown.id == replies[2].call and "unknown" in replies[2].text
        server.control.settle(unknown.id, by="ola", happened=False)
        assert not server.control.approvals("unknown")
    assert "hunter2" in caplog.text


async def test_our_own_errors_are_shown_with_others_words_fenced(serving):
    @reads
    async def look():
        raise FailedError("The shop is shut.", quoted="Back soon")

    async with serving(look) as (_, client):
        reply = await client.call("look")
    assert reply.text.startswith("The shop is shut.") and unfenced(reply.text) == "Back soon"


async def test_a_blocking_function_holds_up_no_other_call(serving):
    released = threading.Event()
    replies = {}

    async def release() -> bool:
        released.set()
        return True

    waits = tool(effect="read", trust="own", name="waits")(lambda: released.wait(20))
    behind_a_decorator = reads(wraps(release)(lambda: release()))

    async def call(name):
        replies[name] = (await client.call(name)).data

    async with (
        serving(waits, behind_a_decorator) as (_, client),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(call, "waits")
        await anyio.sleep(0.05)
        tasks.start_soon(call, "release")
    assert replies == {"waits": {"result": True}, "release": {"result": True}}


def untyped(to): ...
def starred(*to: str): ...
def not_json(to: threading.Thread): ...
def undefined(to: "Nowhere"): ...  # noqa: F821
def send(to: str, order: Order): ...
def yields():
    yield 1


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (untyped, {}, "to has no type"),
        (starred, {}, "cannot be given by name"),
        (not_json, {}, "cannot be sent as JSON"),
        (undefined, {}, "Nowhere"),
        (yields, {}, "Return a list"),
        (send, {"permission": ""}, "no permission"),
        (send, {"name": "blåbær"}, "Hosts refuse"),
        (send, {"effect": "reed"}, "effect: Input should be 'read'"),
        (send, {"audiense": "to"}, "audiense"),
        (send, {"effect": "message", "audience": "too"}, "no argument 'too'"),
        (send, {"effect": "message", "audience": "order.to"}, "no argument 'order.to'"),
        (send, {"effect": "read", "audience": "to"}, 'effect = "message"'),
    ],
)
def test_a_mistake_is_refused_where_the_tool_is_defined(function, settings, message):
    with pytest.raises(SetupError, match=message):
        tool(**settings)(function)


def test_a_step_takes_only_what_it_can_be_given():
    with pytest.raises(SetupError, match="takes 'too'"):
        tool(send).plan(lambda too: None)


def test_a_tool_is_still_its_function():
    assert tool(name="size")(sys.getrecursionlimit)() == sys.getrecursionlimit()
    assert tool(send).__name__ == "send"
