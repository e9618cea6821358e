"""Definitions as hosts see them, and arguments as upstreams do."""

import json
import re

import pytest

from tests.support.server import rows
from tests.support.upstreams import echoed, tool

TEXT = {"type": "string"}
TREE = {
    "type": "object",
    "properties": {"root": {"$ref": "#/$defs/Node"}},
    "$defs": {
        "Node": {
            "type": "object",
            "properties": {"size": {"type": "integer"}, "next": {"$ref": "#/$defs/Node"}},
        }
    },
}
EITHER = {"anyOf": [{"properties": {it: TEXT}, "required": [it]} for it in ("id", "name")]}
ODD_NAMES = ["admin.tools.list", "admin/tools/list", "søk", "x" * 90, "check_approval"]
TOOLS = [
    tool(
        "typed",
        {
            "count": {"type": "integer"},
            "filter": {"type": "object", "properties": {"on": {"type": "boolean"}}},
            "id": TEXT,
            "due": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        },
    ),
    tool("change", {"count": {"type": "integer"}}, reads=False),
    tool("ban", {"reason": TEXT}),
    tool("look", {"url": TEXT, "target": {}, "where": TEXT | {"format": "uri"}, "path": TEXT}),
    tool("tree", inputSchema=TREE),
    tool("either", inputSchema=EITHER),
    tool("no_schema", inputSchema=None, title=5),
    tool("array_root", inputSchema={"type": "array"}),
    tool("broken", {"a": {"type": "text"}}),
    tool("far_reference", {"a": {"$ref": "http://127.0.0.1:9/schema.json"}}),
    tool("claims_loosely", annotations={"readOnlyHint": "true"}),
    tool("double", description="One."),
    tool("double", description="Another."),
    *(tool(name, description=name) for name in ODD_NAMES),
]


def test_odd_tools_are_repaired_or_set_aside_and_every_page_is_listed(shared):
    listed = shared.tools()
    assert {"typed", "tree", "either", "no_schema", "claims_loosely"} <= listed.keys()
    assert not {"array_root", "broken", "far_reference", "double"} & listed.keys()
    assert all(it["inputSchema"]["type"] == "object" for it in listed.values())
    assert shared.call("no_schema").outcome == "done"
    assert shared.call("claims_loosely").outcome == "pending"
    assert shared.call("broken").outcome == "denied"


def test_odd_names_become_plain_and_reach_their_own_tools(shared):
    listed = shared.tools()
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in listed)
    for own in ODD_NAMES:
        (name,) = [name for name, it in listed.items() if it["description"] == own]
        assert shared.call(name).outcome == "done"
        assert shared.upstream.heard()[-1]["params"]["name"] == own


def test_schemas_are_shown_flat_and_checked_whole(shared):
    listed = shared.tools()
    assert "$" not in json.dumps(listed["tree"]["inputSchema"])
    assert listed["typed"]["inputSchema"]["properties"]["due"] == {"type": "integer"}
    assert listed["either"]["inputSchema"]["properties"].keys() == {"id", "name", "reason"}
    assert shared.call("either").outcome == "invalid"
    deep = shared.call("tree", root={"next": {"next": {"size": "big"}}})
    assert deep.outcome == "invalid" and "root.next.next.size" in deep.text


def test_strings_are_converted_once_by_the_schema(shared):
    reply = shared.call("typed", count="5", filter='{"on": "true"}', id="007")
    assert echoed(reply) == {"count": 5, "filter": {"on": True}, "id": "007"}
    held = shared.call("change", count="5")
    (record,) = [it for it in rows("audit", "list", env=shared.env) if it["call"] == held.id]
    assert record["arguments"] == {"count": 5}


@pytest.mark.parametrize("null", [None, "null"])
def test_null_reaches_a_server_that_takes_it(shared, null):
    assert echoed(shared.call("typed", due=null, count=null)) == {"due": None}


@pytest.mark.parametrize("arguments", [{"count": "five"}, {"Count": 5}, {"filter": []}])
def test_bad_arguments_never_reach_the_upstream(shared, arguments):
    before = len(shared.upstream.heard())
    assert shared.call("typed", **arguments).outcome == "invalid"
    assert len(shared.upstream.heard()) == before


def test_the_reason_is_not_forwarded_and_never_collides(shared):
    assert echoed(shared.call("typed", reason="Why not")) == {}
    assert "portvakt_reason" in shared.tools()["ban"]["inputSchema"]["properties"]
    assert echoed(shared.call("ban", reason="spam", portvakt_reason="Asked")) == {"reason": "spam"}


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "example.com"},
        {"where": "example.com"},
        {"target": "https://example.com/?q=1"},
        {"target": " hT\ntp://example.com"},
        {"target": {"deep": ["//example.com/x"]}},
        {"target": "example.com/leak?q=1"},
        {"target": "git@example.com:a/b"},
        {"path": "\\\\example\\share"},
        {"url": "postgres://example/db"},
    ],
)
def test_a_read_that_names_an_address_asks(shared, arguments):
    before = len(shared.upstream.heard())
    assert shared.call("look", **arguments).outcome == "pending"
    assert len(shared.upstream.heard()) == before


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "https://docs.python.org/3/"},
        {"target": "README.md"},
        {"target": "note://inbox/1"},
        {"target": "// a comment"},
        {"path": "example.com/index.html"},
    ],
)
def test_other_reads_run(shared, arguments):
    assert echoed(shared.call("look", **arguments)) == arguments


def test_our_own_files_are_refused_however_they_are_named(shared, tmp_path):
    home = shared.env["PORTVAKT_HOME"]
    (tmp_path / "link").symlink_to(home)
    for target in (
        f"{home}/keys/secret",
        f"{tmp_path}/link/keys",
        f"file://{home.replace('home', '%68ome')}",
        "../home/portvakt.db",
        f"cat {home}/keys/secret | wc",
        {"deep": [home.upper()]},
    ):
        reply = shared.call("look", target=target)
        assert reply.outcome == "denied" and "Portvakt's own" in reply.text, target
    assert shared.call("look", target=f"{home}work/notes").outcome == "done"
