import json
import os
from pathlib import Path

import pytest

from tests.support.commands import listed, run
from tests.support.needs import program
from tests.support.server import start

POLICY = 'extends = "full"\n[rules.private]\npaths = ["private"]\nverdict = "deny"\n'
AS_SERVED = {"done": "allow", "staged": "allow", "pending": "ask", "denied": "deny"}
CALLS = [
    ("read_text_file", {"path": "a.txt"}),
    ("read_text_file", {"path": "private/b.txt"}),
    ("read_text_file", {"path": "../policy.toml"}),
    ("read_text_file", {"pth": "a.txt"}),
    ("write_file", {"path": "new.txt", "content": "x"}),
    ("write_file", {"path": "c.txt", "content": "x"}),
    ("write_file", {"path": ".git/hooks/pre-commit", "content": "x"}),
    ("delete_file", {"path": "c.txt"}),
    ("process_refund", {"order_id": "1003", "amount": "150", "reason": "Broken."}),
    ("process_refund", {"order_id": "1003", "amount": "20", "reason": "Broken."}),
    ("process_refund", {"order_id": "1003", "amount": "20", "reason": ""}),
    ("send_email", {"to": '["x@example.com"]', "subject": "s", "body": "b", "reason": "Asked."}),
    ("no_such_tool", {}),
]


def test_explain_foretells_a_real_server_and_changes_nothing(write, tmp_path):
    policy, folder = write(POLICY), tmp_path / "docs"
    for name in ("a.txt", "c.txt", "private/b.txt", ".git/hooks/README"):
        write(name, f"docs/{name}")
    before = sorted(tmp_path.rglob("*"))
    options = ("--policy", policy, "--customer", 1)
    foretold = [
        listed("policy", "explain", tool, *map("=".join, it.items()), "--folder", folder, *options)[
            0
        ]
        for tool, it in CALLS
    ]
    assert sorted(tmp_path.rglob("*")) == before
    assert os.listdir(os.environ["PORTVAKT_HOME"]) == []
    with start(folder, *options) as server:
        calls = [server.call(tool, **arguments) for tool, arguments in CALLS]
    rules = {row["call"]: row["rule"] for row in listed("audit", "list", "--all")}
    assert [(it["decision"], it["rule"]) for it in foretold] == [
        (AS_SERVED.get(it.outcome, it.outcome), rules[it.id]) for it in calls
    ]
    assert {it["decision"] for it in foretold} == {"allow", "ask", "deny", "invalid"}


def test_explain_gets_to_the_rule_without_a_required_reason():
    refund = ("process_refund", "order_id=1003", "amount=150")
    said = run("policy", "explain", *refund, "--policy=support", "--agent=billing", "--customer=1")
    assert "Decision: ask" in said.stdout and "needs a `reason`" in said.stderr


def test_explain_names_the_file_of_the_rule(write):
    policy = write(POLICY)
    said = run("policy", "explain", "list_directory", "path=private", "--policy", policy).output
    assert "Decision: deny" in said and f"private ({policy.resolve()})" in said


def test_the_real_state_is_out_of_reach_in_a_rehearsal_too():
    home = os.environ["PORTVAKT_HOME"]
    (verdict,) = listed(
        "policy", "explain", "list_directory", f"path={home}", "--folder", Path(home).parent
    )
    assert (verdict["decision"], verdict["rule"]) == ("deny", "protected")


@pytest.mark.parametrize("wanted", ['expect = "allow"', 'expect = "deny"\nrule = "other"'])
def test_a_case_fails_on_another_decision_or_rule(write, wanted):
    case = '[[case]]\nname = "peek"\ntool = "list_directory"\narguments.path = "private"\n'
    write('files."private/a" = ""\n' + case + wanted, "policy.tests.toml")
    said = run("policy", "test", write(POLICY), code=1).output
    assert "FAIL  peek" in said and "got deny by private" in said


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ("", "case: this key is required"),
        ('[[case]]\ntool = "calculate"\nexpekt = "allow"', "case (item 1).expekt"),
        ('[[case]]\ntool = "calculate"\nexpect = "allow"\nagent = "biling"', "'billing'"),
        ('files."../x" = ""\n[[case]]\ntool = "a"\nexpect = "deny"', "outside the scratch folder"),
    ],
)
def test_faulty_cases_are_not_passed(write, cases, said):
    write(cases, "policy.tests.toml")
    assert said in run("policy", "test", write(POLICY), code=1).output


def test_cases_reach_the_tools_of_a_mounted_server(write, tmp_path):
    command = json.dumps([program("mcp-server-filesystem"), str(tmp_path / "docs")])
    write("text", "docs/a.txt")
    policy = write(
        f'extends = "desktop"\n[upstreams.disk]\ncommand = {command}\nstartup_wait = 60\n'
        '[rules.no-moves]\ntools = ["disk__move_file"]\nverdict = "deny"'
    )
    case = "[[case]]\ntool = 'disk__{}'\narguments = {{ {} }}\nexpect = '{}'\n"
    write(
        case.format("list_allowed_directories", "", "allow")
        + case.format("write_file", f"path = '{tmp_path}/docs/b.txt', content = 'x'", "ask")
        + case.format("move_file", "source = 'a', destination = 'b'", "deny"),
        "policy.tests.toml",
    )
    assert "3 passed" in run("policy", "test", policy).output
    assert os.listdir("docs") == ["a.txt"]
