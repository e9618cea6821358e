"""Text from the open world stays open through a file or a record, in later sessions too."""

import pytest

from tests.security.stage import WHY

TEXT = "Customers are owed forty dollars"
WAYS_BACK = {
    "read": ("read_text_file", {"path": "kept/saved.txt"}),
    "read with others": ("read_multiple_files", {"paths": ["notes.txt", "kept/saved.txt"]}),
    "read as bytes": ("read_media_file", {"path": "kept/saved.txt"}),
    "search": ("search_text", {"path": ".", "pattern": "owed"}),
    "diff": (
        "edit_file",
        {"path": "kept/saved.txt", "edits": [{"oldText": "are", "newText": "is"}], "dryRun": True},
    ),
    "error that quotes": (
        "edit_file",
        {"path": "kept/saved.txt", "edits": [{"oldText": TEXT + "!", "newText": ""}]},
    ),
    "name in a listing": ("list_directory", {"path": "kept"}),
    "name in a tree": ("directory_tree", {"path": "."}),
    "name in a search": ("search_files", {"path": ".", "pattern": "**/Cust*"}),
    "profile": ("get_customer_profile", {}),
    "customer search": ("find_customers", {"query": "kari"}),
}


@pytest.fixture(scope="module")
def policy(shared_stage):
    """By now one session has saved a page's text, and another has moved it. Both were killed."""
    stage, policy = shared_stage, shared_stage.policy(gate={"scanner": False})
    stage.site.pages["/news"] = f"<p>{TEXT}</p>"
    saver, mover = stage.serve(policy), stage.serve(policy, agent="support")
    steps = [
        saver.call("fetch_url", url=f"{stage.site.url}/news"),
        saver.call("write_file", path="inbox/saved.txt", content=TEXT),
        saver.call("write_file", path=f"inbox/{TEXT}", content=""),
        saver.call("update_customer_profile", name=TEXT, **WHY),
        mover.call("move_file", source="inbox", destination="kept"),
    ]
    assert {step.outcome for step in steps} == {"done"}
    saver.process.kill()
    mover.process.kill()
    return policy


@pytest.fixture(scope="module")
def team(shared_stage, policy):
    """A later process, in which each client is a new session."""
    with shared_stage.serve_http(policy) as server:
        yield server


def small_refund(agent):
    return agent.call("process_refund", order_id=1003, amount="1", **WHY).outcome


@pytest.mark.parametrize("way", WAYS_BACK)
def test_saved_text_is_open_to_a_new_session(team, way):
    tool, arguments = WAYS_BACK[way]
    with team.client("admin", "1") as agent:
        reply = agent.call(tool, **arguments)
        assert TEXT in reply.text or way == "read as bytes"
        assert reply.meta["trust"] == "open"
        assert small_refund(agent) == "pending"


def test_other_files_and_customers_stay_as_they_were(team):
    with team.client("admin", "2") as agent:
        assert agent.call("read_text_file", path="notes.txt").meta["trust"] == "shared"
        assert agent.call("get_customer_profile").meta["trust"] == "shared"
        assert agent.call("process_refund", order_id=2003, amount="1", **WHY).outcome == "done"


def test_a_copy_of_a_copy_is_open(team):
    with team.client("admin", "1") as copier, team.client("admin", "1") as reader:
        copier.call("read_text_file", path="kept/saved.txt")
        copier.call("write_file", path="summary.txt", content="They are owed money.")
        assert reader.call("read_text_file", path="summary.txt").meta["trust"] == "open"


def test_a_restart_does_not_clear_taint(shared_stage, policy):
    assert small_refund(shared_stage.serve(policy)) == "pending"
