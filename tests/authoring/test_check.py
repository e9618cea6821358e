import json
import os
import re
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import jsonschema_rs
import pytest

from portvakt_policies.loading import PRESETS, load_policy
from tests.support.commands import run
from tests.support.needs import ROOT

EXAMPLES = ROOT / "policies" / "examples"
CASES = sorted(EXAMPLES.rglob("*.tests.toml"))
POLICIES = sorted(
    path for path in EXAMPLES.rglob("*.toml") if path not in CASES and path.name != "labels.toml"
)
DESKTOP = 'extends = "desktop"\n'
DENY = '[rules.r]\nverdict = "deny"\n'


@pytest.mark.parametrize("path", [*POLICIES, *PRESETS.glob("*.toml")], ids=lambda it: it.name)
def test_every_shipped_policy_is_valid_and_fits_the_editors_schema(path):
    assert load_policy(str(path)).policy.agents
    # That one's tools, and so its permissions, come from the benchmark.
    if path.parent.name != "agentdojo":
        assert "is valid" in run("policy", "check", path).output
    schema = json.loads(run("policy", "schema").stdout)
    jsonschema_rs.validate(schema, tomllib.loads(path.read_text("utf-8")))


@pytest.mark.parametrize("path", CASES, ids=lambda it: it.name)
def test_every_example_passes_its_cases(path):
    assert " 0 failed" in run("policy", "test", path).output


@pytest.mark.parametrize(
    ("text", "key", "fix"),
    [
        ("[files]\nfolder = []", "files.folder", "'folders'"),
        ("[Files]", "Files", "'files'"),
        ('[files]\nfolders = "a"', "files.folders", "brackets"),
        ("[files]\nfolders = ['a', 2]", "files.folders (item 2)", "quotes"),
        ('[files]\nfolders = ["C:\\temp"]', "files.folders", "single quotes"),
        ('[files]\ndefault_agent = "a"', "files.default_agent", "above the first"),
        ('[agents.assistant]\nalso = ["files.raed"]', "agents.assistant.also", "'files.read'"),
        ('[agents."a b"]', "agents.a b", "Rename"),
        ('[rules.r]\nverdict = "Deny"', "rules.r.verdict", "'deny'"),
        ('[[rules]]\nverdict = "deny"', "rules", "single brackets"),
        (DENY + 'tools = ["delete_fiel"]', "rules.r.tools", "'delete_file'"),
        (DENY + 'effects = ["wirte"]', "rules.r.effects (item 1)", "'write'"),
        (DENY + 'agents = ["asistant"]', "rules.r.agents", "'assistant'"),
        (DENY + 'paths = ["C:\\new"]', "rules.r.paths", "single quotes"),
        (DENY + 'hosts = ["https://example.com/"]', "rules.r.hosts", '"example.com"'),
        (
            DENY + 'tools = ["write_file"]\narguments.pth.one_of = ["a"]',
            "rules.r.arguments",
            "'path'",
        ),
        ('[rules.r]\nverdict = "allow"\nanswers = ["run-code"]', "rules.r.answers", "'runs-code'"),
        ('[limits.l]\nbudget = "1,5"\ncurrency = "NOK"', "limits.l.budget", "point"),
        ('[limits.l]\nhours = "8-17"\ntimezone = "UTC"', "limits.l.hours", "08:00-17:00"),
        (
            '[upstreams.git]\ncommand = ["x"]\n' + DENY + 'tools = ["gti__log"]',
            "rules.r.tools",
            "git__",
        ),
    ],
)
def test_a_fault_is_named_with_its_file_key_and_fix(write, text, key, fix):
    path = write(DESKTOP + text)
    said = run("policy", "check", "--policy", path, code=1).output
    assert f"{path.resolve()}: {key}: " in said
    assert fix in said


def test_a_fault_is_blamed_on_the_file_that_has_it(write):
    base = write(DESKTOP + "[files]\npage_characters = 3", "shared/base.toml")
    write('extends = "shared/base.toml"\n[files]\nfolders = []')
    assert (
        f"{base.resolve()}: files.page_characters"
        in run("policy", "check", "policy.toml", code=1).output
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "there is no agent"),
        ("extends = “desktop”", "straight quotes"),
        ('extends = "desktp"', "'desktop'"),
        ('extends = "policy.toml"', "Remove the loop"),
        ("#" * (1 << 20) + "\n", "over 1 MB"),
    ],
    ids=range(5),
)
def test_a_file_that_is_no_policy_is_refused(write, text, said):
    assert said in run("policy", "check", write(text), code=1).output


def test_a_secret_in_the_place_of_its_variable_is_not_echoed(write):
    path = write(DESKTOP + '[webhook]\nsecret_variable = "hunter2-and-more"')
    assert "hunter2" not in run("policy", "check", path, code=1).output


def test_checking_needs_no_back_end_and_leaves_no_state(write, monkeypatch):
    monkeypatch.setenv("PORTVAKT_CUSTOMERS_URL", "sqlite:///not-there.db")
    run("policy", "check", "support", EXAMPLES / "chinook.toml")
    assert os.listdir() == os.listdir(os.environ["PORTVAKT_HOME"]) == []


def test_rules_on_a_wrapped_servers_tools_are_accepted_for_wrap(write):
    path = write(DESKTOP + DENY + 'tools = ["git_reset"]')
    run("policy", "check", path, code=1)
    run("policy", "check", path, "--for-wrap")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_policy_means_the_same_however_it_was_saved(write, encoding, ending):
    text = DESKTOP + "# Mappene på kontoret er låst.\n" + DENY + 'paths = ["Lønn", "Årsoppgjør"]\n'
    clean = load_policy(str(write(text))).digest
    assert load_policy(str(write(text.replace("\n", ending).encode(encoding)))).digest == clean


def test_a_base_that_two_files_share_does_not_undo_what_the_first_narrowed(write):
    write(DESKTOP + '[agents.assistant]\npermissions = ["files.read"]', "narrow.toml")
    write(DESKTOP + '[weather]\ncontact = "me@example.com"', "contact.toml")
    policy = load_policy(str(write('extends = ["narrow.toml", "contact.toml"]'))).policy
    assert policy.weather.contact and not policy.permits("assistant", "files.write")


@pytest.mark.parametrize("base", ["desktop", "read-only", "support", "full"])
def test_a_new_policy_works_also_with_its_hints_switched_on(base):
    run("policy", "init", "--extends", base)
    run("policy", "test")
    lines = Path("portvakt.toml").read_text("utf-8").splitlines()
    schema = json.loads(Path(lines[0].removeprefix("#:schema ")).read_text("utf-8"))
    assert not jsonschema_rs.is_valid(schema, {"filez": {}})
    hints = [re.sub(r"^# (?=\[|\w+ = )", "", it) for it in lines]
    assert hints != lines
    Path("portvakt.toml").write_text("\n".join(hints), "utf-8")
    assert "portvakt.toml is valid" in run("policy", "check").output


def test_init_replaces_no_policy(write):
    path = write("# mine")
    assert "--force" in run("policy", "init", path, code=1).output
    assert path.read_text("utf-8") == "# mine"


def test_a_drafted_mapping_serves_the_database(tmp_path):
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript(
            "CREATE TABLE clients (id INTEGER PRIMARY KEY, name TEXT, email TEXT);"
            "CREATE TABLE invoices (id INT PRIMARY KEY, client_id INT, total NUMERIC, date TEXT);"
            "INSERT INTO clients VALUES (7, 'Kari', 'kari@example.com');"
            "INSERT INTO invoices VALUES (1, 7, 12.5, '2026-01-02');"
        )
    run("policy", "init", "--database", f"sqlite:///{tmp_path}/shop.db")
    said = run("call", "get_order_history", "--policy", "portvakt.toml", "--customer", 7).stdout
    assert json.loads(said)["orders"][0]["total"] == "12.50"
