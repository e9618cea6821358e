"""Callers who share an upstream never get each other's questions."""

import asyncio

import pytest

from portvakt.protocol.upstream.link import Link


class Wire:
    def __init__(self):
        self.sent = asyncio.Queue()

    async def send(self, frame, headers):
        self.sent.put_nowait(frame)


class Person:
    def __init__(self, caller):
        self.caller = caller

    def meta(self, request_id, *, modern):
        return {}

    async def ask(self, requests):
        return dict.fromkeys(requests, {"asked": self.caller})  # noqa: RUF024


@pytest.mark.parametrize(("second", "asked"), [("ann", "ann"), ("bob", "nobody")])
async def test_a_question_goes_to_a_caller_only_if_it_can_be_nobody_elses(second, asked):
    link = Link(wire := Wire(), print, lambda: Person("nobody"))
    calls = asyncio.gather(*(link.request("tools/call", {}, Person(it)) for it in ("ann", second)))
    waiting = [await wire.sent.get(), await wire.sent.get()]
    link.receive({"id": "q", "method": "elicitation/create", "params": {}})
    assert (await wire.sent.get())["result"] == {"asked": asked}
    for request in waiting:
        link.receive({"id": request["id"], "result": {}})
    await calls
