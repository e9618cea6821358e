"""Appending, and refusing to."""

import os
import signal
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from portvakt.audit.errors import DamagedLogError
from portvakt.audit.inspection import verify_log
from portvakt.audit.log import CHECKED_AT_START
from portvakt.audit.record import operator_record
from portvakt.audit.verifying import Anchors
from portvakt.store.database import StoreError
from portvakt_policies.errors import SetupError
from tests.audit.support import add, audit, back_up, fill, listed, open_log, restore, tamper
from tests.support.needs import ROOT

WRITER = """
from tests.audit.support import add, open_log
log = open_log()
log.check()
for number in range(10**6):
    print(add(log), flush=True)
    if number % 20 == 0:
        log.keep_checkpoint()
"""


def seed(number):
    return b64encode(bytes([number]) * 32).decode()


def test_work_that_fails_leaves_no_record(log):
    def work(transaction):
        transaction.records.append(operator_record("freeze", {}))
        raise KeyError

    with pytest.raises(KeyError):
        log.transact(work)
    assert log.transact(lambda transaction: 7) == 7
    fill(log, 2)
    assert verify_log(log, Anchors()).records == 2


def test_a_commit_that_fails_is_forgotten(log, monkeypatch):
    fill(log, 3)
    write = log.database.write

    def failing(work, **options):
        return write(lambda transaction: [work(transaction), transaction.run("FAIL")], **options)

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(log.database, "write", failing)
        add(log)
    fill(log, 2)
    assert verify_log(log, Anchors()).records == 5


def test_threads_share_a_log(log):
    def write(_):
        fill(log, 50)
        log.keep_checkpoint()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(8)))
    assert verify_log(log, Anchors()).checkpoints == [400]


def test_four_processes_write_and_are_killed_without_losing_a_record():
    acknowledged = set()
    for _ in range(2):
        command = [sys.executable, "-c", WRITER]
        writers = [subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) for _ in range(4)]
        try:
            for writer in writers:
                acknowledged.update(writer.stdout.readline().decode().strip() for _ in range(50))
            audit("verify")
        finally:
            for writer in writers:
                writer.kill()
        for writer in writers:
            acknowledged.update(writer.stdout.read().decode().split())
            writer.stdout.close()
            assert writer.wait() == (1 if os.name == "nt" else -signal.SIGKILL)
    assert acknowledged <= {row["call"] for row in listed("--all")}
    assert "kept apart" in audit("verify")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM audit_records WHERE number = 4",
        "DELETE FROM audit_head",
        "DELETE FROM audit_keys",
        "INSERT INTO audit_head SELECT * FROM audit_head",
        "UPDATE audit_head SET checkpoint = replace(checkpoint, x'0a350a', x'0a340a')",
        "UPDATE audit_head SET checkpoint = CAST(x'ff' AS TEXT)",
        "UPDATE audit_head SET checkpoint = x'00'",
        "UPDATE audit_records SET outcome = 'denied' WHERE number = 4",
        "UPDATE audit_records SET hashes = zeroblob(96) WHERE number = 3",
        "UPDATE audit_records SET number = 5 WHERE number = 4",
        "UPDATE audit_records SET agent = 'admin' WHERE number = 1",
        "DELETE FROM audit_bodies WHERE number = 1",
        "INSERT INTO audit_bodies VALUES (5, '[]', NULL, NULL, x'00', '{}')",
    ],
)
def test_a_damaged_log_stops_a_server_and_names_the_way_out(log, damage):
    fill(log, 5)
    tamper(log, damage)
    with pytest.raises(DamagedLogError, match="portvakt audit recover"):
        open_log().check()
    audit("verify", expect=1)
    audit("recover")
    assert open_log().check().checkpoint.size == 1


def test_starting_verifies_the_newest_records_of_a_long_log(log):
    for number in range(CHECKED_AT_START + 21):
        add(log, customer=str(number % 2))
    log.rotate()
    audit("erase", "--customer", "1")
    open_log().check()
    tamper(log, "DELETE FROM audit_bodies WHERE number = 100")
    with pytest.raises(DamagedLogError, match="Record 100 "):
        open_log().check()


def test_a_running_writer_refuses_a_rollback_before_doing_any_work(log):
    fill(log, 3)
    old = log.check().checkpoint.note
    fill(log, 2)
    tamper(log, "UPDATE audit_head SET checkpoint = ?", old)
    for table in ("audit_records", "audit_bodies"):
        tamper(log, f"DELETE FROM {table} WHERE number >= 3")
    with pytest.raises(DamagedLogError, match="rolled back"):
        log.transact(lambda transaction: pytest.fail("The work ran."))
    fill(open_log(), 4)
    with pytest.raises(DamagedLogError, match="not those that were signed"):
        add(log)


def test_a_rollback_is_caught_and_never_replaces_the_kept_checkpoint(log, tmp_path):
    fill(log, 3)
    back_up(log, tmp_path / "old")
    fill(log, 2)
    log.keep_checkpoint()
    kept = log.read_kept()
    restore(log, tmp_path / "old")
    again = open_log()
    for attempt in (again.check, lambda: add(again)):
        with pytest.raises(DamagedLogError, match="rolled back"):
            attempt()
    again.keep_checkpoint()
    assert again.read_kept() == kept
    for command in (["verify"], ["checkpoint"], ["export", tmp_path / "export"]):
        assert "Record 3 is missing" in audit(*command, expect=1)


def test_a_deleted_database_is_not_a_fresh_start(log):
    fill(log, 1)
    log.keep_checkpoint()
    log.database.close()
    (log.home.root / "portvakt.db").unlink()
    with pytest.raises(DamagedLogError, match="had begun"):
        open_log().check()
    audit("verify", expect=1)


def test_losing_what_was_never_synced_is_not_tampering(log, tmp_path, monkeypatch):
    """Stands in for a power cut: the database goes back to how it was at its last sync."""
    kept_when_synced = []

    def sync():
        kept_when_synced.append(log.read_kept())
        back_up(log, tmp_path / "synced")

    monkeypatch.setattr(log.database, "sync", sync)
    fill(log, 3)
    log.keep_checkpoint()
    log.keep_checkpoint()
    fill(log, 2)
    assert kept_when_synced == [None]
    restore(log, tmp_path / "synced")
    add(open_log())
    assert "Verified 4 records" in audit("verify")


def test_a_swapped_key_is_caught(log):
    fill(log, 2)
    (log.home.root / "keys" / "audit.key").write_text(seed(1))
    with pytest.raises(DamagedLogError, match="private key"):
        open_log().check()
    assert "--key" in audit("verify", expect=1)
    audit("recover")
    assert seed(1) not in (log.home.root / "keys" / "audit.key").read_text()


def test_a_log_signed_afresh_with_a_planted_key_is_caught(log, tmp_path):
    fill(log, 2)
    log.keep_checkpoint()
    key = audit("key").strip()
    forged = open_log(tmp_path / "forged")
    fill(forged, 3)
    back_up(forged, tmp_path / "forged.db")
    restore(log, tmp_path / "forged.db")
    os.replace(forged.keys.files()[0], log.keys.files()[0])
    assert "none of this log's keys" in audit("verify", expect=1)
    log.kept_path.unlink()
    assert "not by the given key" in audit("verify", "--key", key, expect=1)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits")
def test_keys_are_for_the_owner_only(log):
    log.rotate()
    assert [path.stat().st_mode & 0o777 for path in log.keys.files()] == [0o600]


def test_rotation_reaches_other_writers_and_old_records_verify_from_the_first_key(log, tmp_path):
    fill(log, 3)
    first = audit("key").strip()
    (tmp_path / "checkpoint").write_bytes(audit("checkpoint").encode())
    keys = [first]
    for _ in range(2):
        keys.append(audit("rotate").strip())
        fill(log, 2)
    log.keep_checkpoint()
    assert len(set(keys)) == 3
    assert audit("key", "--first").strip() == first
    audit("export", tmp_path / "export")
    for key in keys:
        for file in ([], [tmp_path / "export"]):
            pins = ["--key", key, "--checkpoint", tmp_path / "checkpoint"]
            assert "Verified 9 records" in audit("verify", *file, *pins)


def test_replicas_share_a_key_from_the_environment_and_rotate_it(log, tmp_path):
    (tmp_path / "key").write_text(f"{seed(1)}\r\n{seed(2)}\r\n", encoding="utf-16")
    one = open_log(environment={"PORTVAKT_SIGNING_KEY": seed(1)})
    two = open_log(environment={"PORTVAKT_SIGNING_KEY_FILE": str(tmp_path / "key")})
    for replica in (one, two, one):
        add(replica)
    with pytest.raises(SetupError, match="Add a new key"):
        one.rotate()
    two.rotate()
    add(open_log(environment={"PORTVAKT_SIGNING_KEY": seed(2)}))
    assert verify_log(two, Anchors()).records == 5
    assert not log.keys.files()


@pytest.mark.parametrize("value", ["hunter2", " ", seed(1)[4:]])
def test_a_malformed_key_is_named_but_not_shown(value):
    with pytest.raises(SetupError, match="PORTVAKT_SIGNING_KEY must give 32 bytes") as caught:
        open_log(environment={"PORTVAKT_SIGNING_KEY": value}).check()
    assert "hunter2" not in str(caught.value)
