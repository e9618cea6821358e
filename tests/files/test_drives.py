"""The hanging drive is simulated: a folder is listed as a network mount, and opening waits."""

import os
import sys
import threading

import anyio
import pytest

from portvakt_policies.errors import FailedError
from portvakt_tools.files import drives
from tests.files.desk import Desk, fill

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(sys.platform != "linux", reason="elsewhere every drive gets a thread"),
]


@pytest.mark.parametrize("mounted", ["share", "share/cloud"])
@pytest.mark.parametrize(
    ("tool", "values"),
    [
        ("read_text_file", lambda path: {"path": path}),
        ("read_text_file", lambda path: {"path": "cloud/b.txt"}),
        ("read_text_file", lambda path: {"path": path.replace("/share/", "/disk/../share/")}),
        ("read_multiple_files", lambda path: {"paths": [path]}),
        ("get_file_info", lambda path: {"path": path}),
        ("write_file", lambda path: {"path": path, "content": "new"}),
        ("move_file", lambda path: {"source": path, "destination": path + "2"}),
    ],
)
async def test_a_hanging_drive_holds_up_nobody_else(root, monkeypatch, mounted, tool, values):
    fill(root, {"disk/a.txt": "local", "share/cloud/b.txt": "remote"})
    table = {"/": "ext4", f"{root / mounted}/": "fuse.rclone"}
    monkeypatch.setattr(drives, "mounts", lambda: table)
    desk = Desk(root / "disk", root / "share", walk_time=0.1)
    released, really_open, answers = threading.Event(), os.open, []

    def hanging_open(path, *rest, **more):
        if "/cloud" in str(path):
            assert threading.current_thread() is not threading.main_thread()
            released.wait(30)
        return really_open(path, *rest, **more)

    async def hang():
        with pytest.raises(FailedError, match="did not answer"):
            await desk.call(tool, **values(str(root / "share/cloud/b.txt")))
        answers.append("gave up")

    monkeypatch.setattr(os, "open", hanging_open)
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(hang)
            await anyio.sleep(0)
            answers.append(await desk.read(root / "disk/a.txt"))
    finally:
        released.set()
    assert answers == ["local", "gave up"]


async def test_a_network_drive_that_answers_is_read_and_written(root, monkeypatch):
    monkeypatch.setattr(drives, "mounts", lambda: {"/": "nfs4"})
    desk = Desk(root)
    await desk.write("a.txt", "text")
    assert await desk.read("a.txt") == "text"


def test_the_real_table_names_the_type_of_each_mount():
    assert drives.mounts()["/proc/"] == "proc"
