import json
import subprocess
import sys

from click.testing import CliRunner

from portvakt.anomalies import alerts
from portvakt.anomalies.alerts import Alert, list_alerts, prune, raise_alerts
from portvakt.cli.main import main
from portvakt_policies.sections.webhook import Webhook

NEW = Alert("new_tool", "This tool is new.", {"calls_seen": 300})
BURST = Alert("refusal_burst", "Many calls were refused.")


def store(database, call, *found, agent="clerk", tool="send"):
    database.write(lambda tx: raise_alerts(tx, Webhook(), call, agent, tool, found))


def listed(*options):
    result = CliRunner().invoke(main, ["alerts", "--json", *options])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.output.splitlines()]


def test_alerts_are_listed_with_their_evidence_and_without_repeats(database):
    assert CliRunner().invoke(main, ["alerts"]).output == "No alerts.\n"
    store(database, "c1", NEW, Alert("rate_spike", "Still fast.", repeat=True))
    (row,) = listed()
    assert (row["call"], row["signal"], row["evidence"]) == ("c1", "new_tool", NEW.evidence)
    assert row["time"].endswith("Z")


def test_alerts_can_be_filtered(database):
    store(database, "old", NEW)
    database.write(lambda tx: tx.run("UPDATE alerts SET raised = raised - 7200"))
    store(database, "c1", BURST, agent="billing")
    store(database, "c2", NEW, tool="refund")
    for options, calls in {
        "": ["old", "c1", "c2"],
        "--agent billing": ["c1"],
        "--tool refund": ["c2"],
        "--signal new_tool --since 1h": ["c2"],
        "--call old": ["old"],
        "--limit 2": ["c1", "c2"],
    }.items():
        assert [row["call"] for row in listed(*options.split())] == calls
    assert CliRunner().invoke(main, ["alerts", "--since", "soon"]).exit_code == 2


def test_a_made_up_tool_name_is_short_and_cannot_drive_the_terminal(database):
    store(database, "c1", BURST, tool="\x1b[2J\n\x00\ud800" + "x" * 10**6)
    output = CliRunner().invoke(main, ["alerts"]).output
    assert "\x1b" not in output
    assert len(output.splitlines()) == 2
    assert len(output) < 600


def test_pruning_drops_the_old_and_a_flood_pushes_out_only_its_own_kind(database, monkeypatch):
    monkeypatch.setattr(alerts, "MAX_ALERTS", 3)
    store(database, "ancient", NEW)
    database.write(lambda tx: tx.run("UPDATE alerts SET raised = 1"))
    store(database, "rare", NEW)
    for n in range(6):
        store(database, f"flood{n}", BURST)
    database.write(prune)
    calls = [row["call"] for row in database.read(list_alerts)]
    assert calls == ["rare", "flood3", "flood4", "flood5"]


def test_listing_loads_no_slow_library():
    program = (
        "import sys; from portvakt.cli.main import main; main(['alerts'], standalone_mode=False);"
        "print({'pydantic', 'httpx2', 'anyio', 're2'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.splitlines() == ["No alerts.", "set()"]
