"""Setting PostgreSQL up: URLs, roles, keys and upkeep."""

import os
import shutil
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from click.testing import CliRunner

from portvakt.cli.database import database as database_command
from portvakt.home import Home
from portvakt.state import State
from portvakt.store.database import URL_VARIABLE, OutageError, StoreError
from portvakt.store.migrations import SCHEMA, migrate
from portvakt_policies.errors import SetupError
from tests.audit.support import add, audit, fill, listed, open_log, refund
from tests.support.needs import free_port


def run(*arguments):
    result = CliRunner().invoke(database_command, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def new_key():
    return b64encode(os.urandom(32)).decode()


@pytest.fixture
def server_url(url):
    run("setup")
    return url.replace("postgres@", "portvakt_server@")


def test_the_servers_role_adds_to_the_log_and_can_change_none_of_it(
    postgres, url, server_url, monkeypatch
):
    monkeypatch.setenv(URL_VARIABLE, server_url)
    log = open_log()
    refund(log, "1")
    kept = refund(log, "2")
    for table, column in (("records", "agent"), ("bodies", "body"), ("keys", "entry")):
        table = f"audit_{table}"
        for statement in (
            f"UPDATE {table} SET {column} = ''",
            f"DELETE FROM {table}",
            f"TRUNCATE {table}",
            f"DROP TABLE {table}",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                postgres.sql(server_url, statement)
    audit("rotate")
    assert "owner's URL" in audit("erase", "--customer", "1", expect=1)
    monkeypatch.setenv(URL_VARIABLE, url)
    assert "4 records" in audit("erase", "--customer", "1")
    add(log)
    log.database.close()
    assert [row["call"] for row in listed() if row["customer"]] == [kept]
    audit("verify")


def test_setup_can_run_again_and_takes_back_stray_rights(postgres, url, server_url, monkeypatch):
    postgres.sql(url, "GRANT DELETE ON audit_records TO portvakt_server")
    monkeypatch.setenv("PORTVAKT_SERVER_ROLE_PASSWORD", "it's ? secret")
    run("setup")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        postgres.sql(server_url, "DELETE FROM audit_records")
    query = "SELECT rolpassword FROM pg_authid WHERE rolname = 'portvakt_server'"
    assert postgres.sql(url, query)[0][0].startswith("SCRAM-SHA-256$")


def test_a_role_that_could_change_the_log_is_refused(postgres, url):
    postgres.sql(url, "CREATE ROLE heir NOINHERIT IN ROLE postgres")
    for role in ("postgres", "heir"):
        with pytest.raises(SetupError, match="could still change the audit log"):
            run("setup", "--role", role)
    with pytest.raises(SetupError, match="letters, digits"):
        run("setup", "--role", 'x" SUPERUSER --')


def test_only_the_owner_migrates_and_servers_get_the_new_tables(server_url, connect, tmp_path):
    server, owner = connect(server_url), connect()
    assert "version 1" in run("migrate")
    schema = shutil.copytree(SCHEMA, tmp_path / "schema")
    (schema / "2").mkdir()
    (schema / "2" / "a.sql").write_text("CREATE TABLE later (a TEXT);\n")
    with pytest.raises(StoreError, match="owner's URL"):
        migrate(server, schema)
    migrate(owner, schema)
    assert server.write(lambda tx: tx.run("INSERT INTO later VALUES ('a')")) == 1


def test_the_owner_recovers_a_damaged_log_and_the_old_rows_stay(postgres, url, server_url):
    log = open_log(environment={URL_VARIABLE: server_url})
    fill(log, 3)
    log.database.close()
    postgres.sql(url, "UPDATE audit_records SET agent = 'admin' WHERE number = 1")
    assert "Record 1 was changed" in audit("recover")
    log = open_log(environment={URL_VARIABLE: server_url})
    add(log)
    log.database.close()
    assert "in place of a damaged one" in audit("verify")
    evidence = listed()[0]["evidence_tables"].replace("*", "records")
    assert postgres.sql(url, f"SELECT count(*) FROM {evidence}") == [(3,)]


def test_replicas_that_start_at_once_share_one_log_and_one_secret(url, tmp_path):
    key = new_key()
    (tmp_path / "key").write_text(f"{key}\r\n")

    def start(number):
        given = {"_FILE": str(tmp_path / "key")} if number % 2 else {"": key}
        environment = {f"PORTVAKT_SIGNING_KEY{end}": it for end, it in given.items()}
        environment |= {URL_VARIABLE: url, "PORTVAKT_HOME": str(tmp_path / str(number))}
        with State(environment) as state:
            add(state.log)
            return state.home.secret(), state.log.check().signer.key

    with ThreadPoolExecutor(6) as pool:
        started = list(pool.map(start, range(6)))
    assert all(it == started[0] for it in started)
    assert started[0][0] != Home.find(os.environ | {"PORTVAKT_SIGNING_KEY": new_key()}).secret()
    assert len(listed()) == 6
    for stranger in ({}, {"PORTVAKT_SIGNING_KEY": new_key()}):
        with State(os.environ | stranger) as state, pytest.raises(SetupError) as refusal:
            state.log.check()
        assert "every replica the same key" in str(refusal.value)
        assert "recover" not in str(refusal.value)


def test_text_that_postgresql_cannot_hold_is_recorded_and_kept_apart(url):
    log = open_log()
    for odd in ("a\0b", "a\ud800b", "a\uffff0000b"):
        add(log, tool=odd, agent=odd, session=odd, customer=odd, arguments={odd: odd})
        log.database.write(lambda tx, it=odd: tx.run("INSERT INTO freezes VALUES (?, 0, '')", [it]))
        query = "SELECT agent FROM freezes WHERE agent = ?"
        assert log.database.read(lambda tx, q=query, it=odd: tx.rows(q, [it])) == [(odd,)]
    log.database.close()
    assert listed()[0]["arguments"] == {"a\0b": "a\0b"}
    audit("verify")


def test_the_servers_locale_changes_no_search(postgres, monkeypatch):
    made = postgres.new_database("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'nb'")
    monkeypatch.setenv(URL_VARIABLE, made)
    log = open_log()
    call = add(log, arguments={"place": "Ålesund"})
    log.database.close()
    assert [row["call"] for row in listed("--search", "åLESUND")] == [call]


@pytest.mark.parametrize(
    "given",
    [
        "mysql://ann:hunter2@127.0.0.1/x",
        "postgresql://ann:x@hunter2@127.0.0.1/x",
        "postgresql://ann:hunter2/x@127.0.0.1/x",
        "postgresql://ann:hunter2%@127.0.0.1/x",
        "postgresql://ann:hunter2@127.0.0.1/x?nonsense=1",
    ],
)
def test_a_malformed_url_is_named_without_its_password(connect, given):
    with pytest.raises(SetupError, match="must look like") as refusal:
        connect(given)
    assert "hunter2" not in str(refusal.value)


def test_a_database_that_cannot_be_used_says_why(postgres, connect):
    with pytest.raises(OutageError, match="refused") as refusal:
        connect(f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/x")
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(OutageError, match='"absent" does not exist'):
        connect(postgres.url("absent"))
    with pytest.raises(SetupError, match="UTF8"):
        connect(postgres.new_database("TEMPLATE template0 ENCODING 'LATIN1'"))
    assert not list(Home.find().root.glob("portvakt.db*"))
