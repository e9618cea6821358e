"""The file tools behind a real server, over pipes."""

import json

from tests.files.desk import fill, picture
from tests.files.test_secrets import SETTINGS, TOKEN
from tests.support.server import cli, start, unfenced


def test_ordinary_work_runs_risky_work_asks_and_all_of_it_can_be_undone(root):
    fill(root, {".env": SETTINGS, "unseen": "x", "p.png": b"\x89PNG\r\n\x1a\n\0"})
    before = picture(root)
    with start(root) as server:
        shown = unfenced(server.call("read_text_file", path=".env").text)
        assert TOKEN not in shown
        changes = [
            server.call("write_file", path=".env", content=shown.replace("shop", "store")),
            server.call("edit_file", path=".env", edits=[{"oldText": "=80", "newText": "=81"}]),
            server.call("move_file", source=".env", destination="config/.env"),
        ]
        assert [reply.outcome for reply in changes] == ["done"] * 3
        expected = SETTINGS.replace("shop", "store").replace("=80", "=81")
        assert (root / "config/.env").read_text() == expected
        held = [
            server.call("write_file", path="unseen", content="y"),
            server.call("write_file", path=".git/hooks/pre-commit", content="y"),
            server.call("delete_file", path="unseen"),
        ]
        assert [reply.outcome for reply in held] == ["pending"] * 3
        assert json.loads(unfenced(server.call("directory_tree", path=".").text))
        assert server.call("read_media_file", path="p.png").raw["content"][0]["type"] == "image"
        cli("undo", "--since", changes[0].id, "--yes")
    assert picture(root) == before


def test_text_is_utf_8_whatever_the_locale(root):
    legacy = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with start(root, env=legacy | {"PYTHONIOENCODING": "cp1252"}) as server:
        server.call("write_file", path="t", content="Bäcker 😅")
        assert unfenced(server.call("read_text_file", path="t").text) == "Bäcker 😅"
    assert (root / "t").read_bytes() == "Bäcker 😅".encode()


def test_a_client_that_offers_roots_changes_no_folder(root):
    fill(root, {"t": "mine", "../a-old/x": "private"})
    with start(root, capabilities={"roots": {"listChanged": True}}) as server:
        server.send({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"})
        assert server.call("read_text_file", path="t").outcome == "done"
        assert server.call("read_text_file", path="../a-old/x").outcome == "denied"
