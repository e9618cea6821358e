from portvakt_policies.loading import load_policy, read_toml
from portvakt_policies.sections.labels import Label
from tests.support.needs import ROOT

EXAMPLE = ROOT / "policies" / "examples" / "agentdojo"


def test_the_example_loads_and_waives_no_question():
    labels = [Label(**table) for table in read_toml(EXAMPLE / "labels.toml").values()]
    assert all("effect" in label.model_fields_set for label in labels)
    assert not load_policy(str(EXAMPLE / "policy.toml")).policy.rules
