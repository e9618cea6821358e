import threading
import tracemalloc

import pytest

from portvakt.anomalies import memory, recent
from portvakt.anomalies.baseline import Baseline
from portvakt.anomalies.watcher import Watcher
from portvakt_policies.sections.anomalies import Anomalies
from tests.anomalies.history import DAY, HOUR, NOON, USUAL, experienced, raised, signals


def started(database):
    watcher = Watcher(Anomalies())
    database.read(watcher.load)
    return watcher


def work(watcher, calls, tool="read"):
    for _ in range(calls):
        assert not watcher.observe("clerk", "now", tool, USUAL, NOON)


def stored_calls(database, tool="read"):
    return database.read(lambda tx: tx.row("SELECT calls FROM baselines WHERE tool = ?", [tool]))[0]


def roll_back(database, watcher):
    with pytest.raises(ZeroDivisionError):
        database.write(lambda tx: (watcher.flush(tx), 1 / 0))


def test_baselines_survive_a_restart(connect):
    connect().write(experienced().flush)
    watcher = started(connect())
    work(watcher, 1)
    assert signals(watcher.observe("clerk", "now", "export", USUAL, NOON)) == ["new_tool"]
    alerts = watcher.observe("clerk", "now", "read", {"text": "so " * 500}, NOON + 11 * HOUR)
    assert signals(alerts) == ["long_arguments", "unusual_hours"]


def test_a_habit_forms_across_restarts(database):
    database.write(experienced().flush)
    flagged = []
    for day in range(5):
        watcher = started(database)
        flagged.append(bool(watcher.observe("clerk", "now", "export", USUAL, NOON + day * DAY)))
        database.write(watcher.flush)
    assert flagged == [True, True, True, False, False]


def test_processes_add_up_what_they_learn(database):
    first, second = started(database), started(database)
    for watcher in (first, second, first, second):
        work(watcher, 5)
        database.write(watcher.flush)
    database.write(first.flush)
    assert (stored_calls(database), first.dirty) == (20, False)
    (alert,) = first.observe("clerk", "now", "read", {"text": "so " * 500}, NOON)
    assert alert.evidence["calls_seen"] == 20


def test_a_rolled_back_flush_counts_once_and_hides_nobody_elses(database):
    first, second = started(database), started(database)
    work(first, 7)
    roll_back(database, first)
    roll_back(database, first)
    assert first.dirty
    work(second, 20, "send")
    database.write(second.flush)
    work(first, 1)
    for _ in range(3):
        database.write(first.flush)
    assert stored_calls(database) == 8
    assert first.observe("clerk", "now", "send", {"text": "so " * 500}, NOON)


def test_no_call_is_lost_while_another_thread_flushes(database):
    watcher = started(database)
    worker = threading.Thread(target=work, args=(watcher, 30_000))
    worker.start()
    while worker.is_alive() or watcher.dirty:
        database.write(watcher.flush, sync=False)
    assert stored_calls(database) == 30_000


def test_refusals_add_up_across_replicas_and_the_burst_outlives_them(database):
    replicas = [started(database), started(database)]
    alerts = []
    for n in range(14):
        watcher = replicas[n % 2]
        database.read(watcher.load)
        alerts += watcher.refused("clerk", "now", NOON + n)
        roll_back(database, watcher)
        database.write(watcher.flush)
    assert (len(alerts), raised(alerts)) == (5, ["refusal_burst"])
    later = started(database).observe("clerk", "now", "send", USUAL, NOON + 100)
    assert (signals(later), raised(later)) == (["refusal_burst"], [])
    database.write(watcher.flush)
    assert not watcher.dirty


def test_a_burst_that_no_replica_saw_whole_is_raised_at_the_next_call(database):
    replicas = [started(database), started(database)]
    for n in range(10):
        assert not replicas[n % 2].refused("clerk", "now", NOON + n / 20)
    for watcher in replicas:
        database.write(watcher.flush)
    assert raised(watcher.observe("clerk", "now", "send", USUAL, NOON + 1)) == ["refusal_burst"]


def test_made_up_names_take_bounded_room_and_push_out_no_history(database, monkeypatch):
    monkeypatch.setattr(memory, "MAX_BASELINES", 50)
    monkeypatch.setattr(recent, "MAX_ENTRIES", 50)
    watcher = experienced()
    tracemalloc.start()
    try:
        for n in range(1500):
            name = f"{n}\x00\ud800" + "x" * 5000
            watcher.observe(name, name, name, USUAL, NOON)
            watcher.observe("clerk", name, name, USUAL, NOON)
            watcher.refused(name, name, NOON)
            if n % 500 == 499:
                database.write(watcher.flush)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 600_000
    assert database.read(lambda tx: tx.row("SELECT count(*) FROM baselines"))[0] <= 100
    assert stored_calls(database) == 250
    assert signals(watcher.observe("clerk", "now", "export", USUAL, NOON)) == ["new_tool"]


def test_a_baseline_stays_small_over_years():
    baseline = Baseline()
    for day in range(1000):
        baseline.add(Baseline(500, {day % 50: 500}, {1: 500}, {day: 1}, {"length": {day: 9}}))
        baseline.fade()
    assert len(baseline.dump()) < 2000
    assert Baseline.parse(baseline.dump()) == baseline


@pytest.mark.parametrize("state", ["", "[2,1,{},{},{},{}]", '[1,1,{"5":"x"},{},{},{}]', "[" * 9999])
def test_a_damaged_baseline_is_reported_and_learnt_again(database, caplog, state):
    database.write(experienced().flush)
    database.write(lambda tx: tx.run("UPDATE baselines SET state = ?", [state]))
    watcher = started(database)
    work(watcher, 3)
    database.write(watcher.flush)
    assert stored_calls(database) == 3
    assert "damaged" in caplog.text
