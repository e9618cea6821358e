"""From SQLite to PostgreSQL."""

import os
from contextlib import closing

import pytest

from portvakt.audit.errors import DamagedLogError
from portvakt.home import Home
from portvakt.store.database import URL_VARIABLE, OutageError, UncertainCommitError
from portvakt.store.postgres_move import move
from portvakt_policies.errors import SetupError
from tests.audit.support import add, audit, fill, listed, open_log, refund, tamper
from tests.support.relay import Relay
from tests.support.server import cli, settled, start


@pytest.fixture
def log(isolated):
    opened = open_log()
    with closing(opened.database):
        fill(opened, 3)
        yield opened


def move_to(url):
    return move(Home.find(), os.environ | {URL_VARIABLE: url})


def test_the_log_tokens_snapshots_and_held_calls_all_move(postgres, log, tmp_path, monkeypatch):
    refund(log, "7")
    key = audit("key").strip()
    audit("erase", "--customer", "7")
    audit("rotate")
    note, url = tmp_path / "note.txt", postgres.new_database()
    note.write_bytes(b"before")
    issue = ("token", "issue", "--policy", "support", "--agent", "billing", "--customer", "1")
    token = {"PORTVAKT_TOKEN": cli(*issue).stdout.strip()}
    shop = ("--policy", "full", "--agent", "billing", "--customer", "1", tmp_path)
    with start(tmp_path) as files, start(*shop) as server:
        edits = [{"oldText": "before", "newText": "after"}]
        edit = files.call("edit_file", path=str(note), edits=edits)
        held = server.call("process_refund", order_id=1003, amount=150, reason="Broken.")
        with pytest.raises(SetupError, match="still using"):
            move_to(url)
    audit("checkpoint", tmp_path / "checkpoint")
    audit("export", tmp_path / "before")

    monkeypatch.setenv(URL_VARIABLE, url)
    assert "Unfinished: 1 call" in cli("database", "move").stdout
    audit("export", tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
    cli("undo", edit.id, "--yes")
    assert note.read_bytes() == b"before"
    with start("--policy", "support", env=token) as server:
        assert server.call("get_customer_profile").outcome == "done"
    with start(*shop) as server:
        cli("approve", held.id, "--yes")
        assert settled(server, held.id).outcome == "done"
    audit("verify", "--key", key, "--checkpoint", tmp_path / "checkpoint")

    with pytest.raises(SetupError, match="already moved"):
        move_to(postgres.new_database())
    monkeypatch.delenv(URL_VARIABLE)
    assert "has moved to PostgreSQL" in audit("list", expect=1)


def test_a_database_that_has_a_log_is_left_alone(postgres, log, tmp_path):
    url = postgres.new_database()
    other = open_log(tmp_path, {URL_VARIABLE: url})
    with closing(other.database):
        add(other)
    with pytest.raises(SetupError, match="already has a log"):
        move_to(url)
    assert postgres.sql(url, "SELECT count(*) FROM audit_records") == [(1,)]
    assert len(listed()) == 3


def test_a_damaged_log_does_not_move(postgres, log):
    tamper(log, "UPDATE audit_records SET agent = 'admin' WHERE number = 1")
    with pytest.raises(DamagedLogError, match="Record 1"):
        move_to(postgres.new_database())


def test_an_interrupted_move_can_be_run_again(postgres, log):
    url = postgres.new_database()
    with Relay(postgres, url) as relay:
        relay.lose_request(b"/notes/1.md")
        with pytest.raises(OutageError):
            move_to(relay.url)
        assert len(listed()) == 3
        relay.lose_commit_reply(after=b"/notes/1.md", stay_down=True)
        with pytest.raises(UncertainCommitError):
            move_to(relay.url)
    assert "has moved" in audit("list", expect=1)
    assert move_to(url).records == 3
