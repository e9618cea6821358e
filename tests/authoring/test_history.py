"""`policy replay` and `policy learn`, on the log of a real server."""

from types import SimpleNamespace

import pytest

from portvakt_policies.loading import load_policy
from tests.support.commands import listed, run
from tests.support.server import start

DESKTOP = 'extends = "desktop"\n'


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    home, folder = tmp_path_factory.mktemp("state"), tmp_path_factory.mktemp("docs")
    for name in ("a.txt", "pay.txt", "old.txt"):
        (folder / name).write_bytes(b"one")
    with start(folder, env={"PORTVAKT_HOME": str(home), "PORTVAKT_APPROVAL_WAIT": "0"}) as server:
        calls = {
            "read": server.call("read_text_file", path="a.txt"),
            "read pay": server.call("read_text_file", path="pay.txt"),
            "edit pay": server.call(
                "edit_file", path="pay.txt", edits=[{"oldText": "one", "newText": "2"}]
            ),
            "overwrite": server.call("write_file", path="a.txt", content="two"),
            "large": server.call("write_file", path="big.txt", content="word " * 5000),
            "delete": server.call("delete_file", path="old.txt"),
            "outside": server.call("read_text_file", path="../x"),
            "typo": server.call("read_text_file", pth="a.txt"),
            "sum": server.call("calculate", expression="1+1"),
        }
    return SimpleNamespace(
        home=home, folder=folder, names={it.id: name for name, it in calls.items()}
    )


@pytest.fixture
def log(recorded, isolated, monkeypatch):
    monkeypatch.setenv("PORTVAKT_HOME", str(recorded.home))
    return recorded


def replayed(log, policy):
    rows = listed("policy", "replay", policy)
    return {log.names[it["call"]]: (it["finding"], it["was"], it["now"]) for it in rows}


def test_a_policy_with_the_same_rules_changes_nothing(log, write):
    before = listed("audit", "list", "--all")
    policy = write(DESKTOP + '[weather]\ncontact = "me@example.com"')
    assert "Of 9 calls, 0 would change, 9 would not" in run("policy", "replay", policy).output
    assert listed("audit", "list", "--all") == before
    assert (log.folder / "old.txt").exists()


def test_a_path_rule_is_replayed_also_on_an_edit_that_no_longer_fits(log, write):
    assert replayed(log, write(DESKTOP + '[rules.pay]\npaths = ["pay.txt"]\nverdict = "deny"')) == {
        "read pay": ("changed", "allow", "deny"),
        "edit pay": ("changed", "allow", "deny"),
        "large": ("unsure", "allow", "allow"),
    }


def test_a_lost_permission_is_certain_even_where_the_log_has_only_a_digest(log):
    refused = dict.fromkeys(("edit pay", "overwrite", "large"), ("changed", "allow", "deny"))
    assert replayed(log, "read-only") == refused | {"delete": ("changed", "ask", "deny")}
    assert "permission:files.write" in run("policy", "replay", "read-only").output


def test_a_looser_policy_shows_the_questions_that_it_spares(log, write):
    policy = write(DESKTOP + '[rules.tidy]\ntools = ["delete_file"]\nverdict = "allow"')
    assert replayed(log, policy) == {"delete": ("changed", "ask", "allow")}


def test_the_learnt_policy_covers_what_ran_and_no_more(log, write):
    (proposal,) = listed("policy", "learn")
    assert proposal["permissions"] == ["calculator.use", "files.read", "files.write"]
    assert {"files.delete", "web.fetch", "upstream.*"} <= set(proposal["unused_permissions"])
    policy = write(run("policy", "learn").stdout)
    assert "user-decides" in load_policy(str(policy)).policy.rules
    assert replayed(log, policy) == {"delete": ("changed", "ask", "deny")}
    with start(log.folder, "--policy", policy) as server:
        used = {"read_text_file", "edit_file", "write_file", "calculate"}
        assert set(server.tools()) - {"check_approval"} == used


def test_nothing_is_learnt_from_an_empty_log():
    assert "no call" in run("policy", "learn", code=1).output


def test_other_folders_are_replayed_under_the_same_policy(log):
    rows = listed(
        "policy", "replay", "desktop", "--folder", log.folder, "--folder", log.folder.parent
    )
    assert {log.names[it["call"]]: it["now"] for it in rows}["outside"] == "allow"
