"""No record, no call: under kills, and on a full disk."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.security.stage import WHY
from tests.support.needs import ROOT
from tests.support.server import cli, eventually, rows, start

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, tmpfs and prlimit")


@on_linux
def test_four_writers_killed_200_times_lose_no_acknowledged_record(tmp_path):
    (tmp_path / "seed").write_text("Something to read.\n")
    command = [sys.executable, "-m", "tests.security.killed_writers", tmp_path, "200"]
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    acknowledged = [line.split() for line in output.splitlines()]
    assert len(acknowledged) > 500
    assert {(tool, outcome) for _, tool, outcome, _ in acknowledged} == {
        ("read_text_file", "done"),
        ("read_text_file", "denied"),
        ("write_file", "done"),
    }
    with start(tmp_path):
        eventually(lambda: not rows("approvals"))
        log = {row["call"]: row for row in eventually(settled_log)}
    cli("audit", "verify")

    for call, tool, outcome, path in acknowledged:
        row = log[call]
        assert (row["tool"], row["outcome"], row["arguments"]["path"]) == (tool, outcome, path)
    # Also where no reply got out, the log tells exactly which files were written.
    writes = [row for row in log.values() if row["tool"] == "write_file"]
    done = {row["arguments"]["path"] for row in writes if row["outcome"] == "done"}
    assert set(os.listdir(tmp_path)) - {"seed"} == done
    assert {(tmp_path / name).read_text() for name in done} == {"whole\n" * 500}
    assert len(writes) > sum(tool == "write_file" for _, tool, *_ in acknowledged)


def settled_log():
    log = rows("audit", "list", "--all", "--tool", "write_file")
    return {row["outcome"] for row in log} <= {"done", "failed"} and rows("audit", "list", "--all")


@contextmanager
def small_disk(folder):
    folder.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder):
    with open(folder / "filler", "wb", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(1 << 16))
    yield
    (folder / "filler").unlink()


@contextmanager
def no_file_may_grow(server):
    """Beyond a size that the store has passed, and that the tools' own files stay under."""
    import resource

    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, before[1]))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)


@on_linux
@pytest.mark.parametrize("cause", ["full disk", "size limit"])
def test_a_call_that_cannot_be_recorded_has_no_effect_and_service_resumes(stage, cause):
    if cause == "full disk":
        stage.enter_context(small_disk(stage.home))
    server = stage.serve(errors=subprocess.DEVNULL)
    earlier = server.call("calculate", expression="1")
    calls, before = stage.good_calls(), stage.effects()
    with filled(stage.home) if cause == "full disk" else no_file_may_grow(server):
        replies = {tool: server.call(tool, **arguments) for tool, arguments in calls.items()}
    for tool, reply in replies.items():
        assert (reply.outcome, reply.data) == ("failed", None), tool
        assert "cannot be recorded" in reply.text and "disk" in reply.text, tool
    assert stage.effects() == before
    assert stage.site.requests == []

    changes = ("write_file", "process_refund", "send_notification")
    later = [server.call(tool, **calls[tool]) for tool in changes]
    assert [reply.outcome for reply in later] == ["done"] * 3
    assert {earlier.id, *(reply.id for reply in later)} <= set(stage.log())
    stage.cli("audit", "verify")


@on_linux
def test_a_full_working_disk_leaves_the_old_file_whole(stage):
    drive = stage.root / "drive"
    stage.enter_context(small_disk(drive))
    (drive / "notes.txt").write_text("Buy milk.\n")
    server = stage.serve(folder=drive)
    edit = {"path": "notes.txt", "edits": [{"oldText": "milk", "newText": "bread"}]} | WHY
    with filled(drive):
        refused = server.call("edit_file", **edit)
    assert (refused.outcome, "free some space" in refused.text) == ("failed", True)
    assert [path.read_text() for path in drive.iterdir()] == ["Buy milk.\n"]
    assert server.call("edit_file", **edit).outcome == "done"
