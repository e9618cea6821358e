"""Sessions, approvals and servers, from Python."""

import gc
import subprocess
import sys
from datetime import timedelta

import pytest

import portvakt
from portvakt import Control, DeniedError, InvalidError, Server, SetupError, tool
from tests.support.server import cli, rows, start

look = tool(effect="read", trust="own", name="look")(lambda: "seen")


@tool(effect="delete", trust="own")
def remove(number: int):
    return number


def test_importing_the_package_loads_nothing_else():
    code = "import sys; a = set(sys.modules); import portvakt; print(*set(sys.modules) - a)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["portvakt"]


def test_every_public_name_exists():
    assert all(getattr(portvakt, name) for name in portvakt.__all__)
    assert not hasattr(portvakt, "tol")


async def test_a_session_is_narrowed_and_revoked(serving):
    async with serving(look, remove) as (server, _):
        control = server.control
        narrow = control.issue_session("agent", permissions="tools.look", ttl=timedelta(minutes=1))
        assert narrow.token not in repr(narrow)
        assert (await server.client(narrow.token).call("look")).text == "seen"
        assert (await server.client(narrow).call("remove", {"number": 1})).outcome == "denied"
        nothing = server.client(control.issue_session("agent", permissions=[]))
        for client in (nothing, server.client(""), server.client(narrow.id)):
            assert (await client.call("look")).outcome == "denied"

        whole = control.issue_session("agent")
        assert (await server.client(whole).call("remove", {"number": 1})).outcome == "pending"
        assert (control.revoke_session(whole), control.approvals()) == (1, [])
        assert (await server.client(whole).call("look")).outcome == "denied"
        for wrong in ({"ttl": "9h"}, {"ttl": "soon"}, {"ttl": 0}, {"permissions": ["web.fetch"]}):
            with pytest.raises(InvalidError):
                control.issue_session("agent", **wrong)
    assert gc.isenabled()


async def test_approvals_follow_the_policys_terms_and_go_on_record(serving):
    async with serving(remove) as (server, _):
        control = server.control
        client = server.client(control.issue_session("agent", user="kari", customer=3))
        first, second = [await client.call("remove", {"number": n}) for n in (1, 2)]
        assert [(it.user, it.customer) for it in control.approvals()] == [("kari", "3")] * 2
        with pytest.raises(DeniedError, match="on your behalf"):
            control.approve(first.approval, by=" Kari ")
        with pytest.raises(InvalidError):
            control.approve(first.approval, by="")
        assert (await client.wait(first, timeout=0.1)).outcome == "pending"
        control.reject(second.approval, by="ola", reason="Keep it.")
        assert "Keep it." in (await client.wait(second)).text
        control.approve(first.approval, by="ola", grant_calls=2)
        assert (await client.wait(first)).data == {"result": 1}
        later = [(await client.call("remove", {"number": n})).outcome for n in (3, 4, 5)]
        assert later == ["done", "done", "pending"]
    assert "ola" in cli("audit", "show", first.call).stdout
    cli("audit", "verify")


async def test_a_server_without_the_function_leaves_its_approved_call_alone(serving):
    async with serving(remove) as (_, client):
        reply = await client.call("remove", {"number": 1})
    async with serving(look) as (other, _):
        other.control.approve(reply.approval, by="ola")
        with pytest.raises(InvalidError, match="another server's"):
            await other.undo(reply.call, by="ola")
        await other._running().catch_up()
    async with serving(remove) as (_, client):
        assert (await client.wait(reply)).outcome == "done"


async def test_the_file_tools_cannot_reach_the_applications_tools(tmp_path):
    (tmp_path / "p.toml").write_text('[agents.a]\npermissions = ["files.read", "tools.*"]')
    here = __file__.removesuffix("test_application.py")
    async with Server(tmp_path / "p.toml", tools=[look], folders=here) as server:
        call = server.local_client().call
        assert (await call("read_text_file", {"path": __file__})).outcome == "denied"
        assert (await call("read_text_file", {"path": "conftest.py"})).outcome == "done"
        assert (await call("list_directory", {"path": str(tmp_path)})).outcome == "denied"


async def test_the_command_line_undoes_an_applications_file_write(serving, folder):
    async with serving(look) as (_, client):
        reply = await client.call("write_file", {"path": "a.txt", "content": "x"})
    assert (folder / "a.txt").exists()
    cli("undo", reply.call, "--yes")
    assert not (folder / "a.txt").exists()


async def test_misuse_says_what_to_do():
    with pytest.raises(SetupError, match="Decorate it"):
        Server(tools=[print])
    async with Server("read-only") as server:
        client = server.local_client()
    with pytest.raises(SetupError, match="not open"):
        await client.call("calculate", {"expression": "1"})


def test_a_token_from_python_binds_another_process():
    with Control("support") as control:
        session = control.issue_session("support", customer=1)
        with start("--policy", "support", env={"PORTVAKT_TOKEN": session.token}) as server:
            assert server.call("get_customer_profile").outcome == "done"
            control.revoke_session(session.token)
            assert server.call("get_customer_profile").outcome == "denied"
    assert [
        row["session"] for row in rows("audit", "list") if row["tool"] == "get_customer_profile"
    ] == [session.id] * 2
