"""The log as a real server writes it."""

import json
import subprocess

from portvakt.harness import PORTVAKT
from portvakt.home import Home
from tests.audit.support import audit, listed, open_log, tamper
from tests.support.server import cli, eventually, settled, start


def test_a_customers_calls_are_listed_shipped_and_erased_everywhere(tmp_path):
    policy, copy = tmp_path / "policy.toml", tmp_path / "copy.jsonl"
    policy.write_text(f"extends = 'support'\n[audit]\nfile = '{copy}'\n", encoding="utf-8")
    with start("--policy", policy, "--agent", "billing", "--customer", 1) as server:
        orders = server.call("get_order_history", limit=50).data["orders"]
        order = max(orders, key=lambda it: float(it["total"]) - float(it["refunded"]))["id"]
        refund = server.call("process_refund", order_id=order, amount="200", reason="marker one")
        cli("approve", refund.id, "--yes")
        settled(server, refund.id)
        mail = {"to": "marker@example.com", "subject": "marker two", "body": "marker three"}
        assert server.call("send_email", **mail, reason="marker four").outcome == "pending"
        eventually(copy.exists)

        (row,) = listed("--tool", "process_refund")
        assert (row["outcome"], row["customer"], row["reason"]) == ("done", "1", "marker one")
        assert any(step.get("approver") for step in row["steps"])
        assert [it["call"] for it in json.loads(audit("report", "--json"))["approvals"]] == [
            refund.id
        ]
        cli("audit", "erase", "--customer", 1)
        files = [path for path in Home.find().root.rglob("*") if path.is_file()]
        assert [path for path in files if b"marker" in path.read_bytes()] == []
    assert "erased" in audit("verify")
    assert refund.id in copy.read_text(encoding="utf-8")
    audit("verify", copy, "--copy")


def test_a_server_does_not_start_on_an_edited_log_until_it_is_recovered(tmp_path):
    with start(tmp_path) as server:
        call = server.call("calculate", expression="1+1").id
    tamper(open_log(), "UPDATE audit_records SET outcome = 'denied' WHERE call = ?", call)
    refused = subprocess.run([*PORTVAKT, "serve", tmp_path], input=b"", capture_output=True)
    assert refused.returncode == 1
    assert b"portvakt audit recover" in refused.stderr
    cli("audit", "recover")
    with start(tmp_path) as server:
        assert server.call("calculate", expression="1+1").outcome == "done"
    audit("verify")
