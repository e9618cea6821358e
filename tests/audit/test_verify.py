import json
from base64 import b64decode

import pytest

from portvakt.audit import merkle
from portvakt.audit.lines import parse_record
from tests.audit.support import add, audit, fill, open_log, refund, tamper

RECORD_EDITS = [
    *(
        f"UPDATE audit_records SET {column} = {column} || '1'"
        for column in ("time", "call", "event", "agent", "tool", "rule", "outcome", "seal")
    ),
    "UPDATE audit_records SET agent = CAST(agent AS BLOB)",
    "UPDATE audit_records SET agent = CAST(x'ff' AS TEXT)",
    "UPDATE audit_records SET hashes = substr(hashes, 1, 32)",
    "UPDATE audit_records SET hashes = 5",
    "UPDATE audit_bodies SET session = 's2'",
    "UPDATE audit_bodies SET person = NULL",
    "UPDATE audit_bodies SET customers = '[\"9\"]'",
    "UPDATE audit_bodies SET salt = CAST(salt || x'00' AS BLOB)",
    "UPDATE audit_bodies SET salt = 'sixteen letters.'",
    "UPDATE audit_bodies SET body = replace(body, 'notes', 'other')",
    "UPDATE audit_bodies SET body = ''",
    "UPDATE audit_bodies SET body = CAST(body AS BLOB)",
    "DELETE FROM audit_bodies",
    "DELETE FROM audit_records",
]


@pytest.mark.parametrize("edit", RECORD_EDITS)
def test_any_edit_is_named_and_no_later_append_blesses_it(log, edit):
    fill(log, 9)
    tamper(log, f"{edit} WHERE number = 3")
    fill(open_log(), 2)
    assert "Record 3 " in audit("verify", expect=1)


def test_reordering_is_caught(log):
    fill(log, 6)
    for table in ("audit_records", "audit_bodies"):
        for old, new in ((1, 99), (2, 1), (99, 2)):
            tamper(log, f"UPDATE {table} SET number = ? WHERE number = ?", new, old)
    assert "Record 1 " in audit("verify", expect=1)


def test_an_index_that_hides_records_is_caught(log):
    call = fill(log, 3)[1]
    query = "SELECT rootpage FROM sqlite_schema WHERE name = 'audit_records_by_call'"
    (page,) = log.database.read(lambda transaction: transaction.row(query))
    log.database.close()
    path = log.home.root / "portvakt.db"
    data = bytearray(path.read_bytes())
    data[data.index(call.encode(), (page - 1) * int.from_bytes(data[16:18]))] ^= 1
    path.write_bytes(data)
    assert "database file is damaged" in audit("verify", expect=1)


def test_an_empty_log_verifies_and_exports(log, tmp_path):
    assert "empty" in audit("verify")
    audit("export", tmp_path / "export")
    assert "Verified 0 records" in audit("verify", tmp_path / "export")


def test_verifying_says_what_it_trusted(log, tmp_path):
    fill(log, 2)
    key = audit("key").strip()
    audit("export", tmp_path / "export")
    assert f"own key: {key}" in audit("verify")
    assert f"the file itself names: {key}" in audit("verify", tmp_path / "export")
    log.keys.files()[0].unlink()
    assert f"given key: {key}" in audit("verify", "--key", key)
    assert "portvakt audit key" in audit("verify", "--key", "nonsense", expect=2)


@pytest.fixture
def exported(log, tmp_path, monkeypatch):
    fill(log, 5)
    audit("export", tmp_path / "export")
    monkeypatch.setenv("PORTVAKT_HOME", str(tmp_path / "outsider"))
    return (tmp_path / "export").read_text(encoding="utf-8").splitlines()


def without_body(line):
    return line[: line.index(',"salt"')] + "}"


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda lines: lines[:-1], "Record 4 is missing"),
        (lambda lines: lines[:2] + lines[3:], "Record 1 is missing"),
        (lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]], "Record 1 is missing"),
        (lambda lines: [*lines, lines[-1]], "Record 5"),
        (lambda lines: [*lines, lines[-1].replace('"index":4', '"index":5')], "was added"),
        (lambda lines: [line.replace("/2.md", "/9.md") for line in lines], "Record 2 was changed"),
        (lambda lines: [*lines[:-1], lines[-1][:-1] + ',"agent":"admin"}'], "Record 4"),
        (lambda lines: [*lines[:-1], without_body(lines[-1])], "no erasure explains"),
        (lambda lines: [lines[0].replace("export", "copy"), *lines[1:]], "--copy"),
        (lambda lines: lines[1:], "first line"),
        (lambda lines: [], "first line"),
    ],
)
def test_a_changed_export_fails(exported, tmp_path, change, verdict):
    (tmp_path / "changed").write_text("\n".join(change(exported)), encoding="utf-8")
    assert verdict in audit("verify", tmp_path / "changed", expect=1)


def test_recomputing_the_stated_hash_does_not_help(exported, tmp_path):
    line = exported[3].replace('"done"', '"denied"')
    _, leaf, stated, *_ = parse_record(line.encode())
    exported[3] = line.replace(stated.hex(), merkle.leaf_hash(leaf).hex())
    (tmp_path / "changed").write_text("\n".join(exported), encoding="utf-8")
    assert "among 0 to 4" in audit("verify", tmp_path / "changed", expect=1)


def test_an_export_is_readable_and_verifies_without_any_state(exported, tmp_path):
    assert json.loads(exported[1])["body"]["arguments"] == {"path": "/notes/0.md"}
    assert "Verified 5 records" in audit("verify", tmp_path / "export")
    assert not (tmp_path / "outsider").exists()


def test_an_old_export_fails_against_a_newer_checkpoint(log, tmp_path):
    fill(log, 2)
    audit("export", tmp_path / "export")
    fill(log, 1)
    (tmp_path / "kept").write_bytes(audit("checkpoint").encode())
    output = audit("verify", tmp_path / "export", "--checkpoint", tmp_path / "kept", expect=1)
    assert "Record 2 is missing" in output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_verify(log, tmp_path, encoding):
    call = refund(log)
    audit("export", tmp_path / "export")
    texts = {
        "key": audit("key"),
        "kept": audit("checkpoint"),
        "proof": audit("prove", call),
        "export": (tmp_path / "export").read_text(encoding="utf-8"),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    audit("verify", "--key", tmp_path / "key", "--checkpoint", tmp_path / "kept")
    audit("verify", tmp_path / "proof", "--key", tmp_path / "key")
    output = audit("verify", tmp_path / "export", expect=int(encoding == "utf-16"))
    assert ("UTF-16" if encoding == "utf-16" else "Verified 4") in output


def test_a_proof_shows_one_call_and_needs_only_the_public_key(log, tmp_path, monkeypatch):
    other = add(log, arguments={"path": "/secret-plans"})
    call = refund(log)
    key = audit("key").strip()
    audit("rotate")
    audit("prove", call, tmp_path / "proof")
    text = (tmp_path / "proof").read_text(encoding="utf-8")
    extra = b64decode(text.split("\n")[1].removeprefix("extra ")).decode()
    assert "secret-plans" not in extra
    assert other not in extra
    monkeypatch.setenv("PORTVAKT_HOME", str(tmp_path / "outsider"))
    output = audit("verify", tmp_path / "proof", "--key", key)
    assert all(word in output for word in ("Verified 4 records", call, "250", "ola"))
    assert "given key" in audit("verify", tmp_path / "proof", "--key", audit("key"), expect=1)


def test_a_changed_record_cannot_be_proved(log):
    call = fill(log, 3)[0]
    tamper(log, "UPDATE audit_bodies SET body = replace(body, 'notes', 'other')")
    assert "Record 0 was changed" in audit("prove", call, expect=1)


def test_an_export_cannot_overwrite_the_log_or_its_key(log, tmp_path):
    fill(log, 1)
    for path in (log.home.root / "portvakt.db", log.keys.files()[0]):
        audit("export", path, expect=2)
    assert "Cannot write" in audit("export", tmp_path / "absent" / "export", expect=1)
    audit("verify")
