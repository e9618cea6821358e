import pytest

from portvakt.anomalies.troubles import CALM_SECONDS
from portvakt.anomalies.watcher import Watcher
from portvakt_policies.sections.anomalies import Anomalies
from tests.anomalies.history import DAY, HOUR, NOON, USUAL, experienced, raised, signals

LONG = {"text": "word " * 200}
NIGHT = NOON + 11 * HOUR


def call(watcher, tool="read", arguments=USUAL, at=NOON, session="now", agent="clerk"):
    return watcher.observe(agent, session, tool, arguments, at)


def spike(watcher, at=NOON, session="now", count=100):
    return [alert for n in range(count) for alert in call(watcher, at=at + n / 5, session=session)]


ODDITIES = {
    "new_tool": lambda watcher, day: call(watcher, "export", at=NOON + day * DAY),
    "long_arguments": lambda watcher, day: call(watcher, arguments=LONG, at=NOON + day * DAY),
    "unusual_hours": lambda watcher, day: call(watcher, at=NIGHT + day * DAY),
    "rate_spike": lambda watcher, day: spike(watcher, NOON + day * DAY),
    "odd_characters": lambda watcher, day: call(
        watcher, arguments={"text": b"a sentence that is long enough".hex()}, at=NOON + day * DAY
    ),
}


@pytest.mark.parametrize("signal", ODDITIES)
def test_an_oddity_is_learnt_after_three_days_and_not_in_one_sitting(signal):
    watcher = experienced()
    for day in range(3):
        assert set(raised(ODDITIES[signal](watcher, day))) == {signal}
        for _ in range(25):
            assert signal in signals(ODDITIES[signal](watcher, day))
    for day in range(3, 80):
        assert not ODDITIES[signal](watcher, day)


@pytest.mark.parametrize("signal", ODDITIES)
def test_a_weekly_job_is_learnt_after_six_weeks(signal):
    watcher = experienced()
    flagged = [bool(ODDITIES[signal](watcher, 7 * week)) for week in range(10)]
    assert flagged == [True] * 6 + [False] * 4


@pytest.mark.parametrize("signal", ODDITIES)
def test_a_signal_can_be_ignored(signal):
    assert not ODDITIES[signal](experienced(ignore=[signal]), 0)


def test_a_habit_covers_only_oddities_of_its_own_size():
    watcher = experienced()
    for day in range(3):
        call(watcher, arguments=LONG, at=NOON + day * DAY)
    huge = {"text": "word " * 2000}
    assert signals(call(watcher, arguments=huge, at=NOON + 3 * DAY)) == ["long_arguments"]


def test_hidden_characters_never_become_a_habit():
    watcher = experienced()
    for day in range(20):
        alerts = call(watcher, arguments={"text": "a\u200bb"}, at=NOON + day * DAY)
        assert raised(alerts) == ["odd_characters"]


def test_a_new_installation_is_quiet_however_busy():
    watcher = Watcher(Anomalies())
    for n in range(5000):
        assert not call(watcher, f"tool{n // 500}", at=NOON + n // 1000 * 5 * HOUR + n / 100)


def test_baselines_are_kept_by_agent():
    watcher = experienced()
    assert not call(watcher, "export", LONG, NIGHT, agent="newcomer")


def test_a_new_tool_is_reported_once_for_all_sessions():
    watcher = experienced()
    alerts = [alert for n in range(200) for alert in call(watcher, "export", session=str(n))]
    assert (len(alerts), raised(alerts)) == (200, ["new_tool"])
    assert raised(call(watcher, "erase")) == ["new_tool"]


@pytest.mark.parametrize(("length", "flagged"), [(250, False), (285, True)])
def test_arguments_may_be_five_times_the_usual_length(length, flagged):
    assert bool(call(experienced(), arguments={"text": "x" * (length - 4)})) == flagged


def test_length_is_judged_after_twenty_calls_to_the_tool():
    for earlier, expected in ((19, []), (20, ["long_arguments"])):
        watcher = Watcher(Anomalies())
        for _ in range(earlier):
            call(watcher)
        assert signals(call(watcher, arguments=LONG)) == expected


@pytest.mark.parametrize(
    "arguments",
    [{"a": [{"b": ["word " * 200]}]}, {"a": [7] * 1000}, {"k " * 500: 1}, {"reason": "so " * 500}],
)
def test_length_counts_wherever_it_is(arguments):
    assert signals(call(experienced(), arguments=arguments)) == ["long_arguments"]


def test_a_reason_on_a_tool_that_seldom_gets_one_is_not_long():
    watcher = Watcher(Anomalies())
    for _ in range(50):
        call(watcher, arguments={})
    assert not call(watcher, arguments={"reason": "because " * 25})


def test_a_long_evening_does_not_stretch_the_day():
    watcher = experienced()
    flagged = [bool(call(watcher, at=NOON + hours * HOUR)) for hours in range(2, 8)]
    assert flagged == [False] * 3 + [True] * 3


def test_a_spike_is_reported_once_and_tightens_its_session_until_it_is_calm():
    watcher = experienced()
    alerts = spike(watcher, count=1000)
    assert (len(alerts), raised(alerts)) == (970, ["rate_spike"])
    assert alerts[0].evidence == {"calls_a_minute": 31, "usual": 6}
    end = NOON + 200
    assert signals(call(watcher, "send", at=end + 60)) == ["rate_spike"]
    assert not call(watcher, "send", at=end + 60, session="other")
    assert not call(watcher, "send", at=end + CALM_SECONDS)
    assert raised(spike(watcher, end + 2 * CALM_SECONDS)) == ["rate_spike"]


def test_a_spike_across_two_minutes_is_found():
    watcher = experienced()
    call(watcher)
    assert raised(spike(watcher, NOON + 55, count=50)) == ["rate_spike"]


def test_many_sessions_at_once_are_not_a_spike():
    watcher = experienced()
    for n in range(2000):
        assert not call(watcher, session=f"client{n % 200}", at=NOON + n / 100)


def test_an_agent_that_was_always_fast_is_not_a_spike():
    watcher = Watcher(Anomalies())
    assert not [alert for day in range(20) for alert in spike(watcher, NOON + day * DAY)]


def test_a_burst_of_refusals_needs_no_history_and_tightens_its_session():
    watcher = Watcher(Anomalies())
    answers = [watcher.refused("clerk", "now", NOON) for _ in range(50)]
    assert [raised(alerts) for alerts in answers] == [[]] * 9 + [["refusal_burst"]] + [[]] * 40
    later = call(watcher, at=NOON + 200)
    assert (signals(later), raised(later)) == (["refusal_burst"], [])
    assert not call(watcher, session="other")
    assert not call(watcher, at=NOON + CALM_SECONDS + 1)


def test_scattered_refusals_are_not_a_burst():
    watcher = Watcher(Anomalies())
    for n in range(200):
        assert not watcher.refused("clerk", "slow", NOON + 10 * n)
        assert not watcher.refused("clerk", f"client{n}", NOON)
