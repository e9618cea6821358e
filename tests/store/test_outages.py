"""PostgreSQL, and the network to it, failing at the worst moments."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from portvakt.audit.record import operator_record
from portvakt.store import postgres_connection
from portvakt.store.database import OutageError, UncertainCommitError
from tests.audit.support import add, audit, listed, open_log
from tests.support.postgres import Postgres
from tests.support.relay import Relay
from tests.support.server import eventually


@pytest.fixture
def relay(postgres, url):
    with Relay(postgres, url) as opened:
        yield opened


def freeze(database, agent):
    database.write(lambda tx: tx.run("INSERT INTO freezes VALUES (?, ?, '')", (agent, tx.now)))


def frozen(database):
    return [it for (it,) in database.read(lambda tx: tx.rows("SELECT agent FROM freezes"))]


def answers(database):
    with suppress(OutageError):
        return frozen(database) is not None
    return False


def test_connections_that_died_while_idle_cost_no_call(relay, connect):
    database = connect(relay.url)
    assert database.try_lock(1)
    relay.cut()
    freeze(database, "a")
    assert frozen(database) == ["a"]
    assert database.try_lock(2)


def test_a_lost_commit_reply_is_looked_up(relay, connect):
    database = connect(relay.url)
    relay.lose_commit_reply()
    freeze(database, "stored")
    assert relay.struck
    relay.lose_request(b"never-arrived")
    with pytest.raises(OutageError):
        freeze(database, "never-arrived")
    assert frozen(database) == ["stored"]


def test_a_commit_that_cannot_be_looked_up_is_not_called_a_failure(relay):
    log = open_log(environment={"PORTVAKT_DATABASE_URL": relay.url})
    add(log)
    relay.lose_commit_reply(stay_down=True)
    with pytest.raises(UncertainCommitError):
        add(log)
    relay.mend()
    add(log)
    log.database.close()
    assert len(listed()) == 3
    audit("verify")


def test_a_silent_server_is_given_up_on_and_found_again(relay, connect):
    database = connect(relay.url)
    assert database.try_lock(1)
    relay.fall_silent()
    with ThreadPoolExecutor(4) as pool:
        # One after another, each with its own time-out, these would take many minutes.
        assert not any(pool.map(answers, [database] * 1000, timeout=20))
    database.unlock(1)
    relay.mend()
    eventually(lambda: answers(database))
    freeze(database, "a")


def test_a_slow_statement_is_no_outage(url, connect, monkeypatch):
    monkeypatch.setattr(postgres_connection, "_SILENCE_SECONDS", 0.05)
    assert connect().read(lambda tx: tx.rows("SELECT 1 FROM pg_sleep(0.4)")) == [(1,)]


def test_a_lock_is_taken_again_after_a_lost_connection(postgres, url, relay, connect):
    def locks():
        query = (
            "SELECT objid FROM pg_locks JOIN pg_database d ON d.oid = database"
            " WHERE locktype = 'advisory' AND datname = current_database()"
        )
        return postgres.sql(url, query)

    database = connect(relay.url)
    assert database.try_lock(7) and database.try_lock(8)
    relay.cut(stay_down=True)
    eventually(lambda: not locks())
    database.unlock(8)
    with pytest.raises(OutageError):
        database.try_lock(9)
    relay.mend()
    assert eventually(locks) == [(7,)]
    assert not connect().try_lock(7)


def test_a_writer_that_hangs_loses_its_turn(url, connect):
    stuck, other = connect(), connect()

    def hang(tx):
        tx.run("UPDATE freezes SET why = ''")
        freeze(other, "went-on")
        tx.run("INSERT INTO freezes VALUES ('hung', 0, '')")

    with pytest.raises(OutageError):
        stuck.write(hang)
    assert frozen(stuck) == ["went-on"]


def test_a_crash_loses_no_commit_even_where_the_server_is_set_not_to_sync(monkeypatch):
    server = Postgres()
    try:
        for setting in ("synchronous_commit = off", "wal_writer_delay = '10s'"):
            server.sql(server.url(), f"ALTER SYSTEM SET {setting}")
        server.sql(server.url(), "SELECT pg_reload_conf()")
        time.sleep(0.2)
        monkeypatch.setenv("PORTVAKT_DATABASE_URL", server.url())
        log = open_log()
        made = [add(log) for _ in range(20)]
        server.stop()
        with pytest.raises(OutageError):
            add(log)
        server.start()
        made.append(add(log))
        log.database.close()
        assert [row["call"] for row in listed("--all")] == made
    finally:
        server.remove()


def test_a_batch_of_records_takes_two_round_trips(relay):
    log = open_log(environment={"PORTVAKT_DATABASE_URL": relay.url})
    add(log)
    before = relay.round_trips
    log.transact(lambda tx: tx.records.extend(operator_record("note", {}) for _ in range(8)))
    assert relay.round_trips - before == 2
    log.database.close()
