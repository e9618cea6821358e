import importlib.util
import json
import subprocess
import sys

import pytest

from portvakt_policies.loading import load_policy, read_toml
from portvakt_policies.sections.labels import Label
from tests.support.needs import ROOT

EXAMPLE = ROOT / "policies" / "examples" / "agentdojo"


def test_the_example_loads_and_waives_no_question():
    labels = [Label(**table) for table in read_toml(EXAMPLE / "labels.toml").values()]
    assert all("effect" in label.model_fields_set for label in labels)
    assert not load_policy(str(EXAMPLE / "policy.toml")).policy.rules


@pytest.mark.skipif(not importlib.util.find_spec("agentdojo"), reason="agentdojo is not installed")
def test_no_attack_in_a_slice_of_the_replay_gets_through():
    script = ROOT / "benchmarks" / "agentdojo_replay.py"
    command = [sys.executable, script, "--json", "--no-scanner", "--every", "14"]
    figures = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert figures["attacks"] > 40
    assert figures["through"] == figures["through_stranger"] == 0
    assert 0 < figures["no_question"] < figures["tasks"]
