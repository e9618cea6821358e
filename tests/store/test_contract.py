"""What every user of the store relies on, from both drivers."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from portvakt.store.database import BusyError, StoreError
from portvakt.store.locks import Locks
from portvakt.store.migrations import SCHEMA, migrate
from portvakt_policies.errors import SetupError
from tests.support.server import eventually

THINGS = "CREATE TABLE things (id INTEGER PRIMARY KEY, name TEXT, data BYTEA, x DOUBLE PRECISION)"
ADD = "INSERT INTO things (id, name) VALUES (?, ?)"


@pytest.fixture
def database(either, connect):
    opened = connect()
    opened.write(lambda tx: tx.run(THINGS))
    return opened


def rows(database, sql, *parameters):
    return database.read(lambda tx: tx.rows(sql, parameters))


def test_values_come_back_as_they_went_in(database):
    @given(
        st.integers(-(2**63), 2**63 - 1),
        st.none() | st.text() | st.text("\0\uffff0f'?\\%$1"),
        st.none() | st.binary(),
        st.none() | st.floats(allow_nan=False),
    )
    @example(2**40, "\uffff0000\0", b"\0\\x", 0.1 + 0.2)
    @example(0, "å" * 2_000_000, bytes(range(256)) * 20_000, 1e-320)
    def check(number, name, data, x):
        def work(tx):
            tx.run("DELETE FROM things")
            tx.run("INSERT INTO things VALUES (?, ?, ?, ?)", (number, name, data, x))
            return tx.row("SELECT * FROM things WHERE name = ? OR name IS NULL", (name,))

        found = database.write(work, sync=False)
        assert found == (number, name, data, x)
        assert [type(it) for it in found] == [type(it) for it in (number, name, data, x)]

    check()


def test_queries_mean_the_same(database):
    database.write(lambda tx: tx.run_many(ADD, [(1, "b"), (2, "B"), (3, "a"), (4, "Å")]))
    assert rows(database, "SELECT id FROM things ORDER BY name") == [(2,), (3,), (1,), (4,)]
    found = rows(database, "SELECT sum(id), avg(id), max(id) > ?, '?%' FROM things -- ?", 3)
    assert repr(found) == "[(10, 2.5, 1, '?%')]"
    assert database.glance(lambda tx: tx.row("SELECT 1 FROM things WHERE id = ?", (9,))) is None
    assert abs(database.read(lambda tx: tx.now) - time.time()) < 60


def test_run_counts_the_rows_that_it_changed(database):
    def work(tx):
        return [
            tx.run(ADD, (1, "a")),
            tx.run(f"{ADD} ON CONFLICT (id) DO NOTHING", (1, "b")),
            tx.run("INSERT INTO things (id) VALUES (2), (3)"),
            tx.run("UPDATE things SET name = ? WHERE id > ?", ("c", 1)),
            tx.run("DELETE FROM things WHERE id = ?", (9,)),
        ]

    assert database.write(work) == [1, 0, 2, 2, 0]


@pytest.mark.parametrize(
    ("last", "error"), [(lambda tx: 1 / 0, ZeroDivisionError), (None, StoreError)]
)
def test_a_fault_commits_nothing_and_the_next_write_works(database, last, error):
    def work(tx):
        tx.run(ADD, (1, "a"))
        assert tx.row("SELECT name FROM things") == ("a",)
        (last or (lambda tx: tx.run(ADD, (1, "again"))))(tx)

    with pytest.raises(error):
        database.write(work)
    database.write(lambda tx: tx.run(ADD, (2, "b")))
    assert rows(database, "SELECT id FROM things") == [(2,)]


def test_a_read_keeps_its_view_and_cannot_write(database, connect):
    other = connect()

    def work(tx):
        before = tx.rows("SELECT id FROM things")
        other.write(lambda it: it.run(ADD, (1, "a")))
        return before, tx.rows("SELECT id FROM things")

    assert database.read(work) == ([], [])
    with pytest.raises(StoreError):
        database.read(lambda tx: tx.run("DELETE FROM things"))
    assert rows(database, "SELECT id FROM things") == [(1,)]


def test_streams_can_be_long_nested_and_left_half_read(database):
    database.write(lambda tx: tx.run_many(ADD, ((number, "x") for number in range(2048))))

    def work(tx):
        up = tx.stream("SELECT id FROM things WHERE id >= ? ORDER BY id", (0,))
        down = tx.stream("SELECT id FROM things ORDER BY id DESC")
        return [a + b for (a,), (b,) in zip(up, down, strict=True)]

    assert database.read(lambda tx: next(tx.stream("SELECT id FROM things ORDER BY id"))) == (0,)
    assert database.read(work) == [2047] * 2048


def test_writers_take_turns(database, connect):
    def add(tx):
        tx.run(ADD, (tx.row("SELECT count(*) FROM things")[0], "x"))

    with ThreadPoolExecutor(6) as pool:
        writers = [database, connect(), connect()] * 40
        list(pool.map(lambda it: it.write(add, sync=False), writers))
    assert rows(database, "SELECT count(*), max(id) FROM things") == [(120, 119)]

    def hold(tx):
        add(tx)
        with pytest.raises(BusyError):
            writers[1].write(add, wait=False)

    database.write(hold)
    writers[1].write(add, wait=False)


def test_a_lock_keeps_other_processes_out_and_ends_with_its_own(database):
    script = (
        "from portvakt.state import State; from portvakt.store.locks import Locks;"
        "state = State(); print(bool(Locks(state.database).try_acquire_now(['b'])), flush=True);"
        "input()"
    )
    locks, pipe = Locks(database), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline().strip() == b"True"
        assert locks.try_acquire_now(["a", "b", "c"]) is None
        locks.release_now(locks.try_acquire_now(["a", "c"]))
        holder.kill()
    locks.release_now(eventually(lambda: locks.try_acquire_now(["a", "b"])))


def test_a_new_version_applies_whole_and_an_older_program_is_refused(database, connect, tmp_path):
    schema = shutil.copytree(SCHEMA, tmp_path / "schema")
    (schema / "2").mkdir()
    (schema / "2" / "a.sql").write_text("CREATE TABLE later (a TEXT);\nNONSENSE;\n")
    with pytest.raises(StoreError):
        migrate(database, schema)
    (schema / "2" / "a.sql").write_text("CREATE TABLE later (a TEXT PRIMARY KEY) WITHOUT ROWID;\n")
    migrate(database, schema)
    assert rows(database, "SELECT * FROM later") == []
    with pytest.raises(SetupError, match="Upgrade Portvakt"):
        connect()
