import pytest

from benchmarks.anomaly_weeks import SIGNALS, Desktop, Support, Tally, simulate


@pytest.mark.parametrize("work", [Desktop, Support])
def test_simulated_weeks_show_every_planted_signal_and_few_false_ones(work):
    tally = Tally()
    for seed in (201, 202, 203):
        simulate(work(seed), 4, tally)
    assert tally.found == dict.fromkeys(SIGNALS, 6)
    assert tally.calls > 10_000
    assert tally.false_in_thousand < 1
