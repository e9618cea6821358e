"""Elicitation and progress, with the SDK's own client on both generations of the protocol."""

import os
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult

from portvakt.harness import PORTVAKT
from portvakt.middleware.elicit import INSTANT_SECONDS
from tests.actions.desk import decisions, listed, run, shown

BY_RETRY = "2026-07-28"
both_generations = pytest.mark.parametrize("mode", ["legacy", BY_RETRY])
ACCEPT = ElicitResult(action="accept", content={})


class User:
    def __init__(self):
        self.asked = []
        self.will("accept")

    def will(self, action, after=0, **content):
        self.answer, self.after = ElicitResult(action=action, content=content or None), after

    async def __call__(self, context, params):
        self.asked.append(params)
        await anyio.sleep(self.after)
        return self.answer


@asynccontextmanager
async def host(mode, user, *arguments, wait=0):
    server = StdioServerParameters(
        command=PORTVAKT[0],
        args=[*PORTVAKT[1:], "serve", *map(str, arguments)],
        env=os.environ | {"PORTVAKT_APPROVAL_WAIT": str(wait)},
    )
    async with Client(server, mode=mode, elicitation_callback=user) as client:
        assert (client.protocol_version == BY_RETRY) is (mode == BY_RETRY)
        yield client


async def delete(client, path):
    result = await client.call_tool("delete_file", {"path": str(path)})
    ours = result.meta["portvakt"]
    return ours["outcome"], ours.get("approval"), result.content[0].text


async def until(check):
    with anyio.fail_after(20):
        while not (found := check()):
            await anyio.sleep(0.05)
    return found


@both_generations
async def test_only_a_persons_answer_decides(office, mode):
    user = User()
    async with host(mode, user, office.folder) as client:
        path = office.file("accepted.txt", "Exact words.")
        outcome, held, text = await delete(client, path)
        assert (outcome, path.exists(), "repeats" in text) == ("done", False, False)
        assert decisions(held) == [("approved", "host")]
        assert str(path) in user.asked[0].message and "Exact words." in user.asked[0].message

        user.will("decline", after=INSTANT_SECONDS + 0.1)
        outcome, held, _ = await delete(client, path := office.file("declined.txt"))
        assert (outcome, path.exists(), decisions(held)) == ("denied", True, [("rejected", "host")])

        for action, after in (("decline", 0), ("cancel", 0), ("cancel", INSTANT_SECONDS + 0.1)):
            user.will(action, after)
            outcome, held, text = await delete(client, path := office.file(f"{action}{after}.txt"))
            assert (outcome, path.exists(), decisions(held)) == ("pending", True, [])
            assert f"portvakt approve {held}" in text
        run("approve", held, "--yes")
        assert (await delete(client, path))[0] == "done"
        assert len(user.asked) == 5

        user.will("accept", allow="such calls for 1 hour")
        for number in range(16):
            assert (await delete(client, office.file(f"old/{number}.txt")))[0] == "done"
        assert len(user.asked) == 6
        assert str(office.folder / "old") in str(user.asked[-1].requested_schema)
        user.will("cancel")
        assert (await delete(client, office.file("outside.txt")))[0] == "pending"


async def test_parallel_calls_share_one_dialog_and_an_answer_after_the_wait_counts(office):
    user = User()
    user.will("accept", after=4, allow="such calls for 1 hour")
    outcomes = []

    async def one(path):
        outcomes.append((await delete(client, path))[0])

    async with host("legacy", user, office.folder) as client:
        async with anyio.create_task_group() as calls:
            for number in range(15):
                calls.start_soon(one, office.file(f"{number}.txt"))
        assert "pending" in outcomes
        await until(lambda: not os.listdir(office.folder))
    assert len(user.asked) == 1


async def test_request_state_works_once_and_only_for_its_own_call(office):
    async def send(path, question=None, answer=ACCEPT):
        return await client.session.call_tool(
            "delete_file",
            {"path": str(path)},
            input_responses=question and dict.fromkeys(question.input_requests, answer),
            request_state=question and question.request_state,
            allow_input_required=True,
        )

    def outcome(result):
        return result.meta["portvakt"]["outcome"]

    async with host(BY_RETRY, User(), office.folder) as client:
        path, other = office.file("a.txt"), office.file("b.txt")
        question = await send(path)
        assert outcome(await send(other, question)) == "pending"
        await send(path)  # A repeat, while the user is still reading.
        assert outcome(await send(path, question)) == "done"

        await client.call_tool("write_file", {"path": str(path), "content": "Some text.\n"})
        assert outcome(await send(path, question)) == "pending"

        question = await send(other)
        await send(other, question, ElicitResult(action="cancel"))
        assert outcome(await send(other, question)) == "pending"

        question = await send(other)
        run("reject", question.meta["portvakt"]["approval"], "--reason", "No.")
        assert outcome(await send(other, question)) == "denied"
    assert path.exists() and other.exists()


@both_generations
async def test_support_never_asks_the_host_and_sends_progress_while_staff_decide(mode):
    user, heard = User(), []

    async def on_progress(progress, total, message):
        heard.append(message)
        if len(heard) == 2:
            run("approve", listed("approvals")[0]["id"], "--yes")

    arguments = ["--policy", "support", "--agent", "billing", "--customer", "1"]
    async with host(mode, user, *arguments, wait=30) as client:
        refund = {"order_id": "1003", "amount": "150", "reason": "Broken."}
        result = await client.call_tool("process_refund", refund, progress_callback=on_progress)
    held = result.meta["portvakt"]["approval"]
    assert (user.asked, shown(held)["state"], result.is_error) == ([], "done", False)
    assert decisions(held) == [("approved", "cli")]
    assert held in heard[0]


@both_generations
async def test_a_host_that_cannot_ask_gets_a_pending_id_when_the_wait_is_over(office, mode):
    async with host(mode, None, office.folder, wait=0.3) as client:
        outcome, held, text = await delete(client, path := office.file("a.txt"))
        assert (outcome, f"portvakt approve {held}" in text) == ("pending", True)
        run("approve", held, "--yes")
        await until(lambda: not path.exists())
