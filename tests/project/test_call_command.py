import json

from tests.support.server import cli


def test_call_converts_by_schema_and_exits_by_outcome(tmp_path):
    (tmp_path / "a.txt").write_text("one\n\x1b[2Jtwo\nthree\n")
    read = ["call", "--folder", tmp_path, "read_text_file"]
    shown = cli(*read, "path=a.txt", "head=2").stdout
    assert "\\x1b[2Jtwo" in shown and "three" not in shown
    refused = json.loads(cli(*read, "path=../a.txt", "--json", code=1).stdout)
    assert refused["_meta"]["portvakt"]["outcome"] == "denied"
    assert "KEY=VALUE" in cli(*read, "a.txt", code=2).stderr


def test_a_server_that_cannot_start_says_why():
    assert "Did you mean 'support'" in cli("call", "--policy=suport", code=1).stderr
    assert (
        "Did you mean 'billing'"
        in cli("serve", "--policy=support", "--agent=biling", code=1).stderr
    )
