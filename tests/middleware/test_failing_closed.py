"""A guard that breaks refuses the call, and with no record there is no call."""

import asyncio
import os

import pytest

from portvakt.audit import reading
from portvakt.configuration import Options
from portvakt.middleware import pipeline
from portvakt.middleware.call import Request
from portvakt.runtime import Runtime
from portvakt.store.database import StoreError


@pytest.fixture
async def call(tmp_path):
    (tmp_path / "a").write_text("private")
    async with Runtime(Options(folders=[str(tmp_path)]), dict(os.environ)) as runtime:

        async def call(tool, **arguments):
            return await runtime.call(Request(runtime.local_caller(), tool, arguments))

        call.runtime = runtime
        await call("list_allowed_directories")
        yield call


@pytest.mark.parametrize("guard", ["identify", "permit", "validate", "watch", "only_looks"])
async def test_a_crash_in_a_guard_refuses_the_call(call, tmp_path, monkeypatch, guard):
    monkeypatch.setattr(pipeline, guard, lambda call: 1 / 0)
    read = await call("read_text_file", path="a")
    write = await call("write_file", path="b", content="x")
    assert (read.outcome, write.outcome) == ("failed", "failed")
    assert "private" not in read.text and not (tmp_path / "b").exists()
    assert (
        call.runtime.state.read(lambda it: reading.find_call(it, write.call))["outcome"] == "failed"
    )


async def test_nothing_is_told_or_done_that_cannot_be_recorded(call, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as broken:
        broken.setattr(call.runtime.state.database, "write", refuse)
        replies = [await call("read_text_file", path="a"), await call("create_directory", path="b")]
    for reply in replies:
        assert reply.text == "Refused, since the call cannot be recorded. The disk is full."
    assert not (tmp_path / "b").exists()
    assert (await call("create_directory", path="b")).outcome == "done"


async def test_one_refusal_in_a_shared_commit_spoils_no_other(call):
    def insert(name):
        def work(transaction):
            transaction.run("INSERT INTO freezes VALUES (?, 0, '')", (name,))
            if name == "bad":
                raise ValueError(name)

        return call.runtime.ledger.commit(work, sync=True)

    results = await asyncio.gather(*map(insert, ["a", "bad", "c"]), return_exceptions=True)
    assert [type(result) for result in results] == [type(None), ValueError, type(None)]
    stored = call.runtime.state.read(lambda it: it.rows("SELECT agent FROM freezes ORDER BY 1"))
    assert stored == [("a",), ("c",)]


async def test_edits_of_one_file_at_once_all_land(call, tmp_path):
    (tmp_path / "list").write_text("".join(f"item {number};\n" for number in range(20)))
    edits = ([{"oldText": f"item {n};", "newText": f"done {n};"}] for n in range(20))
    replies = await asyncio.gather(*(call("edit_file", path="list", edits=it) for it in edits))
    assert {reply.outcome for reply in replies} == {"done"}
    assert (tmp_path / "list").read_text() == "".join(f"done {number};\n" for number in range(20))


async def test_a_large_argument_is_recorded_as_its_digest_and_beginning(call):
    reply = await call("write_file", path="b", content="abc\n" * 100_000)
    logged = call.runtime.state.read(lambda it: reading.find_call(it, reply.call))["arguments"]
    assert logged["content"]["characters"] == 400_000 and len(logged["content"]["sha256"]) == 64
    assert logged["content"]["beginning"] == "abc\n" * 250


async def test_a_broken_masker_still_gets_the_host_an_answer(call, monkeypatch):
    monkeypatch.setattr(type(call.runtime.configuration.masks), "mask", lambda *_: 1 / 0)
    reply = await call("read_text_file", path="a")
    assert reply.outcome == "failed" and "private" not in reply.text
