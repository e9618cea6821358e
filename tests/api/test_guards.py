"""What runs, what asks and what is refused, given what a tool's author has said."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import HttpUrl

from portvakt import Context, FailedError, Money, Plan, tool
from tests.support.server import unfenced

GATE = '[gate]\nestablished = ["*@example.com"]\nhosts = ["docs.example.com"]\n'


def undoable(function):
    function.undo(lambda: None)
    return function


async def outcomes(client, name, *calls):
    return [(await client.call(name, arguments)).outcome for arguments in calls]


@pytest.mark.parametrize(
    "effect", [None, "write", "message", "fetch", "money", "delete", "grant", "deploy"]
)
async def test_with_no_facts_a_person_decides(serving, effect):
    ran = []

    @tool(**({"effect": effect} if effect else {}))
    def act(to: str):
        ran.append(to)

    async with serving(act, policy=GATE) as (server, client):
        assert await outcomes(client, "act", {"to": "ann@example.com"}) == ["pending"]
        assert "cannot be undone" in server.control.approvals()[0].description
    assert not ran


async def test_a_rule_that_allows_writes_does_not_cover_one_with_no_undo(serving):
    final = tool(effect="write", name="final")(lambda: None)
    rule = '[rules.writes]\neffects = ["write"]\nverdict = "allow"'
    async with serving(final, policy=rule) as (_, client):
        assert await outcomes(client, "final", {}) == ["pending"]


async def test_a_tool_that_no_agent_may_use_is_hidden_refused_and_pointed_out(serving, caplog):
    look = tool(permission="books.read", effect="read", name="look")(lambda: 1)
    async with serving(look, tool(name="other")(lambda: 1)) as (_, client):
        assert "look" not in [it["name"] for it in await client.list_tools()]
        assert await outcomes(client, "look", {}) == ["denied"]
    assert 'also = ["books.read"]' in caplog.text


async def test_rules_see_defaults(serving):
    @tool(effect="read")
    def look(rows: int = 500): ...

    rule = '[rules.few]\ntools = ["look"]\nverdict = "deny"\narguments.rows.above = 100'
    async with serving(look, policy=rule) as (_, client):
        assert await outcomes(client, "look", {}, {"rows": 5}) == ["denied", "done"]


async def test_a_message_runs_only_to_an_established_audience(serving):
    @dataclass
    class Mail:
        to: list[str]
        body: str
        bcc: str = ""

    @tool(effect="message", audience="mail.to")
    def send(mail: Mail): ...

    known = {"to": ["ann@example.com"], "body": "Hello"}
    others = ({"to": ["a@example.net"]}, {"to": []}, {"bcc": "a@example.net"})
    mails = [known, *(known | other for other in others), known | {"body": "https://example.net/x"}]
    async with serving(send, policy=GATE) as (_, client):
        got = await outcomes(client, "send", *({"mail": mail} for mail in mails))
    assert got == ["done", *["pending"] * 4]


async def test_a_plan_can_name_the_audience_and_stage_the_call(serving):
    sent = []

    @tool(effect="message", needs_customer=True)
    def notify(text: str, copy_to: str = ""):
        sent.append(text)

    @notify.plan
    def _(context: Context, text):
        delay = 600 if text == "later" else 0
        return Plan(on_record=f"customer{context.customer}@example.org", delay=delay)

    async with serving(notify) as (server, client):
        calls = {"text": "now"}, {"text": "x", "copy_to": "a@example.net"}, {"text": "later"}
        assert await outcomes(client, "notify", *calls) == ["done", "pending", "staged"]
        await server.undo(server.control.approvals("staged")[0].id, by="ola")
        assert not server.control.approvals("staged")
        assert await outcomes(server.local_client(), "notify", calls[0]) == ["denied"]
    assert sent == ["now"]


async def test_addresses_are_recognised_by_label_type_or_name(serving):
    @tool(effect="read", urls="page", unsent="label_url")
    def look(
        page: str = "", link: HttpUrl | None = None, feed_url: str = "", label_url: str = ""
    ): ...

    async with serving(look, policy=GATE) as (_, client):
        for name in ("page", "link", "feed_url"):
            calls = {name: "https://docs.example.com/a"}, {name: "https://example.net/a"}
            assert await outcomes(client, "look", *calls) == ["done", "pending"]
        assert await outcomes(client, "look", {"label_url": "https://example.net"}) == ["done"]


async def test_paths_are_confined_and_arrive_real(serving, folder):
    @tool(effect="read", trust="shared", paths="file")
    def look(file: str = "a", more: tuple[Path, ...] = (), named: dict[str, Path] | None = None):
        return file

    (folder / "out").symlink_to(folder.parent)
    async with serving(look) as (_, client):
        assert unfenced((await client.call("look")).text) == str(folder.resolve() / "a")
        for path in ("../x", "out/x", str(folder.parent / "policy.toml"), ".ssh/id_rsa"):
            calls = {"file": path}, {"more": ["a", path]}, {"named": {"k": path}}
            assert await outcomes(client, "look", *calls) == ["denied"] * 3


async def test_a_write_to_a_file_that_runs_asks(serving):
    @undoable
    @tool(effect="write")
    def save(path: str): ...

    async with serving(save) as (_, client):
        calls = {"path": "notes.txt"}, {"path": ".git/hooks/pre-commit"}
        assert await outcomes(client, "save", *calls) == ["done", "pending"]


async def test_money_runs_only_within_a_budget_and_with_a_way_back(serving):
    @tool(effect="money", trust="own")
    def refund(amount: Decimal, delay: int = 600): ...

    @refund.plan
    def _(amount, delay):
        return Plan(money=Money(amount, "NOK", "shop:7", "order-1"), delay=delay)

    calls = [{"amount": 60}, {"amount": 1, "delay": 0}, {"amount": -50}, {"amount": 61}]
    async with serving(refund, policy='[limits.small]\nbudget = 100\ncurrency = "NOK"') as (_, it):
        assert await outcomes(it, "refund", *calls) == ["staged", "pending", "invalid", "pending"]


@pytest.mark.parametrize(
    "plan", [None, Plan(recipients="a@example.net"), Plan(money=Money(Decimal(1), "NOK", "x"))]
)
async def test_a_plan_that_belies_the_effect_is_refused(serving, plan):
    save = undoable(tool(effect="write", name="save")(lambda: pytest.fail("it ran")))
    save.plan(lambda: plan)
    async with serving(save) as (_, client):
        assert "Its author has to fix that" in (await client.call("save")).text


async def test_an_approval_lapses_when_the_precondition_changes(serving):
    state = {"version": 1}
    wipe = tool(effect="delete", name="wipe")(lambda: state.clear())
    wipe.plan(lambda: Plan(summary="Wipe it", precondition=state))
    wipe.preview(lambda: f"Removes version {state['version']}")
    async with serving(wipe) as (server, client):
        reply = await client.call("wipe")
        (held,) = server.control.approvals()
        assert (held.summary, held.preview) == ("Wipe it", "Removes version 1")
        state["version"] = 2
        server.control.approve(held.id, by="ola")
        assert "lapsed" in (await client.wait(reply)).text
    assert state == {"version": 2}


async def test_undo_gets_typed_values_and_can_be_tried_again(serving):
    @dataclass
    class Row:
        id: int
        price: Decimal

    undone = []

    @tool(effect="write", trust="own")
    async def add(price: Decimal) -> Row:
        return Row(4, price)

    add.plan(lambda: Plan(saved=b"\xff\x00"))

    @add.undo
    async def _(price: Decimal, saved: bytes, result: Row):
        undone.append((price, saved, result))
        if len(undone) == 1:
            raise OSError("hunter2")

    async with serving(add) as (server, client):
        reply = await client.call("add", {"price": Decimal("1.50")})
        with pytest.raises(FailedError, match=r"^Its undo crashed; the log has the details\.$"):
            await server.undo(reply.call, by="ola")
        await server.undo(reply.call, by="ola")
        with pytest.raises(FailedError, match="undone"):
            await server.undo(reply.call, by="ola")
    assert undone == [(Decimal("1.50"), b"\xff\x00", Row(4, Decimal("1.50")))] * 2
