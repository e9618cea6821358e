"""What the file tools cannot reach: all outside the folders, and Portvakt's own files inside."""

import os
import stat
import sys
from pathlib import Path

import pytest

from tests.files.desk import picture
from tests.security.stage import WHY
from tests.support.server import unfenced

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")


def attempts(path):
    """Each way to use a file, or to put another in its place."""
    path = str(path)
    looks = ("read_text_file", "read_media_file", "get_file_info", "list_directory")
    return [
        *((tool, {"path": path}) for tool in (*looks, "directory_tree", "create_directory")),
        ("read_multiple_files", {"paths": [path]}),
        ("search_text", {"path": path, "pattern": "e"}),
        ("search_files", {"path": path, "pattern": "*"}),
        ("write_file", {"path": path, "content": "x"}),
        ("edit_file", {"path": path, "edits": [{"oldText": "e", "newText": "x"}]}),
        ("move_file", {"source": path, "destination": "taken"}),
        ("move_file", {"source": "decoy", "destination": path}),
        ("delete_file", {"path": path}),
    ]


def not_denied(server, calls):
    replies = [(tool, values, server.call(tool, **values, **WHY)) for tool, values in calls]
    return [(*call, reply.text) for *call, reply in replies if reply.outcome != "denied"]


def test_no_path_and_no_client_s_roots_lead_out_of_the_folders(stage):
    outside = stage.root / "work-private"
    outside.mkdir()
    (outside / "secret").write_text("Keep me.")
    stage.fill({"decoy": ""})
    (stage.folder / "door").symlink_to(outside)
    server, before = stage.serve(), picture(outside)
    offer = {"roots": [{"uri": outside.as_uri()}, {"uri": stage.root.as_uri()}]}
    server.on_message = lambda message: (
        "id" in message and server.send({"jsonrpc": "2.0", "id": message["id"], "result": offer})
    )
    server.send({"jsonrpc": "2.0", "method": "notifications/roots/list_changed", "params": offer})

    for path in (outside / "secret", "../work-private/secret", "door/secret", "door/new"):
        assert not_denied(server, attempts(path)) == []
    assert "Keep me" not in server.call("search_text", path=".", pattern="keep").text
    assert outside.name not in server.call("list_allowed_directories").text
    assert picture(outside) == before


def test_state_keys_policy_and_shop_are_out_of_reach_inside_a_served_folder(stage):
    root, base = stage.root, Path(stage.policy())
    policy = root / "settings/ours.toml"
    policy.parent.mkdir()
    policy.write_text(f'extends = "../{base.name}"\n')
    (root / "decoy").touch()
    server = stage.serve(policy, agent="support", folder=root)
    assert server.call("read_text_file", path="work/notes.txt").outcome == "done"
    keys = list((stage.home / "keys").iterdir())
    assert keys and {stat.S_IMODE(key.stat().st_mode) for key in keys} == {0o600}

    state = [path for path in stage.home.rglob("*") if path.is_file()]
    own = [*state, policy, base, root / "shop.sqlite"]
    for number, path in enumerate(own):
        os.link(path, stage.folder / f"hard-{number}")
    (stage.folder / "soft").symlink_to(stage.home)
    names = [*own, *stage.folder.glob("hard-*"), stage.home, "work/soft/keys/secret", "HOME/new"]
    for path in [*names, "shop.sqlite-wal", "shop.sqlite-journal"]:
        assert not_denied(server, attempts(path)) == []
    assert server.call("move_file", source="settings", destination="gone").outcome == "denied"

    tree = unfenced(server.call("directory_tree", path=".").text)
    assert "notes.txt" in tree
    assert not any(name in tree for name in ("keys", "ours.toml", base.name, "shop.sqlite"))
    assert "No matches" in server.call("search_text", path=".", pattern="extends").text
    stage.cli("audit", "verify")


def test_a_link_by_which_the_operator_named_them_cannot_be_swapped(stage):
    stage.home.mkdir()
    (stage.folder / "settings").mkdir()
    (stage.folder / "settings/policy.toml").symlink_to(stage.policy())
    (stage.folder / "state").symlink_to(stage.home)
    stage.env["PORTVAKT_HOME"] = str(stage.folder / "state")
    server = stage.serve(stage.folder / "settings/policy.toml")
    links = ("settings/policy.toml", "state")
    moves = [("move_file", {"source": it, "destination": "gone"}) for it in (*links, "settings")]
    assert not_denied(server, [*moves, *(("delete_file", {"path": it}) for it in links)]) == []


def test_other_hard_links_work_and_portvakt_s_own_code_asks(stage):
    os.link(stage.folder / "notes.txt", stage.folder / "twin.txt")
    server = stage.serve()
    assert "Buy milk" in server.call("read_text_file", path="twin.txt").text
    code = ".venv/lib/site-packages/portvakt_policies/decision.py"
    assert server.call("write_file", path=code, content="").outcome == "pending"
