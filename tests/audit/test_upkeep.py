"""Erasure and recovery."""

import subprocess
import sys
import time

import pytest

from portvakt.audit import erasing
from portvakt.audit.errors import DamagedLogError
from tests.audit.support import add, audit, fill, listed, open_log, refund, tamper


def test_erasing_a_customer_leaves_no_byte_of_them_and_a_log_that_verifies(log, tmp_path):
    erased = refund(log, "1", reason="luisg@example.com " * 500)
    refund(log, "12", reason="roberto@example.com")
    search = add(log, outcome="running", arguments={"name": "Gonçalves"})
    add(log, "outcome", call=search, customers=("1", "2"))
    (tmp_path / "kept").write_bytes(audit("checkpoint").encode())
    assert "6 records" in audit("erase", "--customer", "1")
    assert "6 erased" in audit("verify", "--checkpoint", tmp_path / "kept")
    audit("export", tmp_path / "export")
    audit("prove", erased, "-o", tmp_path / "proof")
    assert "6 erased" in audit("verify", tmp_path / "export")
    assert "erased" in audit("verify", tmp_path / "proof")
    rows = listed()
    assert (rows[0]["outcome"], rows[0]["arguments"], rows[0]["erased"]) == ("done", None, True)
    assert rows[-1]["tool"] == "audit.erase"
    # Read by another process, while this one still has the database open.
    files = [str(path) for path in log.home.root.glob("portvakt.db*")]
    script = "import sys; [sys.stdout.buffer.write(open(f, 'rb').read()) for f in sys.argv[1:]]"
    data = subprocess.check_output([sys.executable, "-c", script, *files])
    assert b"roberto@" in data
    assert b"luisg@" not in data
    assert "Gonçalves".encode() not in data


def test_erasing_by_date_goes_in_batches_and_spares_earlier_erasures(log, monkeypatch):
    monkeypatch.setattr(erasing, "BATCH", 3)
    refund(log)
    audit("erase", "--customer", "1")
    fill(log, 6)
    time.sleep(0.002)
    moment = time.time()
    recent = add(log, reason="recent")
    assert erasing.erase(log, before=moment) == 6
    assert [row["call"] for row in listed("--search", "recent")] == [recent]
    assert "1 record " in audit("erase", "--before", "2999-01-01")
    assert "11 erased" in audit("verify")


def test_erasure_covers_up_neither_a_forged_body_nor_a_missing_one(log):
    fill(log, 3)
    tamper(log, "UPDATE audit_bodies SET body = replace(body, '1.md', '9.md')")
    with pytest.raises(DamagedLogError, match="Record 1 was changed"):
        erasing.erase(log, before=time.time() + 1)
    tamper(log, "DELETE FROM audit_bodies WHERE number = 1")
    assert erasing.erase(log, before=time.time() + 1) == 2
    assert "Record 1 has lost its body" in audit("verify", expect=1)


def test_an_agent_cannot_pose_as_an_erasure(log):
    fill(log, 1)
    for tool in ("audit.erase", '","event":"admin","agent":"","tool":"audit.erase'):
        add(log, tool=tool, agent="", records=[[0, 1]])
    tamper(log, "DELETE FROM audit_bodies WHERE number = 0")
    assert "no erasure explains" in audit("verify", expect=1)


@pytest.mark.parametrize(
    "arguments", [[], ["--customer", ""], ["--customer", "1", "--before", "1d"], ["--before", "30"]]
)
def test_erasure_needs_one_clear_scope(arguments):
    audit("erase", *arguments, expect=2)


def test_recovery_leaves_a_whole_log_alone(log):
    fill(log, 2)
    assert "nothing was changed" in audit("recover")
    assert len(listed()) == 2


def test_recovery_keeps_the_evidence_and_the_rest_of_the_state(log, monkeypatch):
    made = fill(log, 4)
    log.keep_checkpoint()
    old = log.read_kept()
    tamper(log, "CREATE TABLE other_state AS SELECT 42")
    tamper(log, "UPDATE audit_records SET agent = 'admin' WHERE number = 1")
    assert "Record 1 was changed" in audit("recover")
    with pytest.raises(DamagedLogError):
        add(log)
    add(open_log())
    assert "in place of a damaged one" in audit("verify")
    assert log.database.read(lambda view: view.row("SELECT * FROM other_state")) == (42,)
    audit("erase", "--before", "2999-01-01")
    first = listed()[0]
    assert (first["tool"], first["last_checkpoint"]) == ("audit.recover", old)
    monkeypatch.setenv("PORTVAKT_HOME", first["evidence"])
    assert [row["call"] for row in listed()] == made
    assert "Record 1 was changed" in audit("verify", expect=1)


@pytest.mark.parametrize(
    "ruin", [lambda data: b"junk" * 2000, lambda data: data[:10_000], lambda data: data[:100]]
)
def test_an_unreadable_database_is_kept_and_replaced(log, ruin):
    fill(log, 4)
    log.keep_checkpoint()
    log.database.close()
    path = log.home.root / "portvakt.db"
    path.write_bytes(ruined := ruin(path.read_bytes()))
    assert "audit recover" in audit("verify", expect=1)
    assert "start anew" in audit("recover")
    (kept,) = log.home.root.glob("evidence/*/portvakt.db")
    assert kept.read_bytes() == ruined
    assert "Verified 1 record." in audit("verify")
