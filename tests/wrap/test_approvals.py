"""What asks, and what happens to a change that goes wrong."""

from tests.support.server import cli, rows, settled
from tests.support.upstreams import Scripted, echoed, policy, tool, wrap

TOOLS = [tool("look"), tool("save", {"n": {"type": "integer"}}, reads=False)]


def test_the_upstream_hears_nothing_before_approval_and_a_grant_covers_more(tmp_path):
    upstream = Scripted(tmp_path / "up", *TOOLS)
    with wrap(upstream) as host:
        held = host.call("save", n=1)
        assert held.outcome == "pending" and upstream.heard() == []
        cli("approve", held.id, "--yes", "--for", "1h")
        assert echoed(settled(host, held.id)) == {"n": 1}
        assert echoed(host.call("save", n=2)) == {"n": 2}
    assert len(upstream.heard()) == 2


def test_an_approval_outlives_a_restart_but_not_a_change_of_account(tmp_path):
    upstream = Scripted(tmp_path / "up", *TOOLS)
    with wrap(upstream, env={"ACCOUNT": "work"}) as host:
        first, second = host.call("save", n=1), host.call("save", n=2)
    cli("approve", first.id, "--yes")
    with wrap(upstream, env={"ACCOUNT": "work", "TERM_SESSION_ID": "another"}) as host:
        assert echoed(settled(host, first.id)) == {"n": 1}
    cli("approve", second.id, "--yes")
    with wrap(upstream, env={"ACCOUNT": "private"}) as host:
        assert "lapsed" in settled(host, second.id).text
    assert len(upstream.heard()) == 1


def test_read_only_hides_and_refuses_the_rest_whatever_comes_before_the_list(tmp_path):
    notice = {"method": "notifications/message", "params": {"level": "info", "data": "Listing"}}
    upstream = Scripted(tmp_path / "up", *TOOLS, before_list=[notice])
    with wrap(upstream, "--policy", "read-only") as host:
        assert host.tools().keys() == {"look", "check_approval"}
        assert host.call("save").outcome == "denied"
        assert notice["params"] in host.told("notifications/message")
    assert upstream.heard() == []


def test_a_write_whose_reply_is_lost_is_unknown_and_not_repeated(tmp_path):
    upstream = Scripted(
        tmp_path / "up",
        tool("dies", reads=False, do="die"),
        tool("hangs", reads=False, do="hang"),
        tool("look"),
    )
    rules = '[upstreams.wrapped]\ntimeout = "1s"\n[rules.go]\nverdict = "allow"'
    with wrap(upstream, "--policy", policy(tmp_path, rules)) as host:
        for name in ("dies", "hangs"):
            lost = host.call(name)
            assert lost.outcome == "failed" and "outcome is unknown" in lost.text
            assert host.call(name).outcome != "done"
            assert host.call("look").outcome == "done"
    names = [call["params"]["name"] for call in upstream.heard()]
    assert names == ["dies", "look", "hangs", "look"]


def test_secrets_in_the_command_are_not_stored(tmp_path):
    upstream = Scripted(tmp_path / "up", *TOOLS)
    secrets = ["--password", "Tr0ub4dor-x91", "postgresql://app:s3cr3t-Pw77@db/app"]
    with wrap([*upstream.command, *secrets], env={"PORTVAKT_HOME": str(tmp_path / "h")}) as host:
        assert host.call("save").outcome == "pending"
    stored = b"".join(path.read_bytes() for path in (tmp_path / "h").glob("portvakt.db*"))
    assert b"upstream_server.py" in stored
    assert b"Tr0ub4dor" not in stored and b"s3cr3t" not in stored
    assert len(rows("approvals", env={"PORTVAKT_HOME": str(tmp_path / "h")})) == 1
