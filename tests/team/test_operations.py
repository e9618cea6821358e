"""Probes, metrics, logs, traces, reloading and stopping."""

import json
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.anomalies.receiver import Receiver
from tests.support.http import MODERN, messages
from tests.support.server import cli, eventually, rows
from tests.team.servers import ASK, HTTP, admin_client, hold, post, recorded, start, write_policy

POLICY = {"rules": {"ask": ASK}, "team": {"log_requests": True}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("operations")


@pytest.fixture(scope="module")
def server(folder):
    with start(folder, POLICY) as server:
        yield server


def test_probes_need_no_token_and_may_come_by_number(server):
    for path in ("/healthz", "/readyz"):
        assert HTTP.get(server.url + path, headers={"host": "192.0.2.7:80"}).status_code == 200
        assert HTTP.get(server.url + path, headers={"host": "evil.example"}).status_code == 421


def test_without_its_database_it_is_alive_but_not_ready_and_lets_nobody_in(server):
    token = server.token("support")
    file = Path(server.env["PORTVAKT_HOME"], "portvakt.db")
    with closing(sqlite3.connect(file, timeout=10)) as database:
        database.execute("ALTER TABLE freezes RENAME TO away")
        try:
            refused = post(server, token)
            probes = [
                HTTP.get(f"{server.url}/{name}").status_code for name in ("healthz", "readyz")
            ]
        finally:
            database.execute("ALTER TABLE away RENAME TO freezes")
    assert (refused.status_code, probes) == (503, [200, 503])
    assert str(file) not in refused.text
    assert post(server, token).status_code == 200


def test_metrics_count_calls_under_labels_that_no_caller_chose(server):
    with server.client("billing", "1") as client, admin_client(server, ["metrics"]) as api:
        for tool in ("get_customer_profile", "get_customer_profile", "made_up"):
            client.call(tool)
        hold(client)
        HTTP.get(f"{server.url}/made_up")
        text = api.get(f"{server.url}/metrics").text
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["portvakt_calls_total", "billing", "done", "get_customer_profile"] == 2
    assert values["portvakt_calls_total", "billing", "invalid", "other"] == 1
    assert values["portvakt_actions", "held"] == 1
    assert values["portvakt_http_requests_total", "other", "404"] == 1
    assert "made_up" not in text


def test_the_log_is_json_and_holds_no_secret(server):
    token = server.token("support")
    HTTP.get(f"{server.url}/console/{token}?key={token}")
    HTTP.get(f"{server.url}/{token}")
    post(server, token, content_type="text/plain")
    eventually(lambda: '"status": 415' in server.log())
    lines = [json.loads(line) for line in server.log().splitlines()]
    assert (lines[-1]["path"], lines[-1]["caller"]) == ("/mcp", recorded(server)[0]["session"])
    assert token[4:] not in server.log()


def test_a_new_policy_applies_and_a_broken_one_raises_an_alert(folder, server):
    with server.client("support", "1") as client:
        write_policy(folder, POLICY | {"agents": {"support": {"permissions": ["orders.read"]}}})
        eventually(lambda: "get_customer_profile" not in client.tools())
        write_policy(folder, {"team": {"max_conections": 5}})
        eventually(lambda: "max_connections" in server.log())
        assert "broken_policy" in [row["signal"] for row in rows("alerts", env=server.env)]
        assert client.call("get_order_history").outcome == "done"
        assert client.call("get_customer_profile").outcome == "denied"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_stopping_answers_who_is_waiting_and_loses_nothing(tmp_path):
    with (
        start(tmp_path, POLICY, env={"PORTVAKT_APPROVAL_WAIT": "60"}) as server,
        server.client("support", "1") as older,
        server.client("support", "1", revision=MODERN) as newer,
        older.listen() as quiet,
        newer.listen() as listening,
        ThreadPoolExecutor() as pool,
    ):
        waiting = pool.submit(hold, older)
        eventually(lambda: recorded(server, outcome="pending"))
        began = time.monotonic()
        assert server.stop() == 0
        assert time.monotonic() - began < 15, "it waited out the grace period"
        assert [*messages(quiet)] == [] and "result" in [*messages(listening)][-1]
        assert [row["id"] for row in rows("approvals", env=server.env)] == [waiting.result().id]
        assert '"error"' not in server.log()
    cli("audit", "verify", env=server.env)


def test_spans_reach_a_collector_and_continue_the_host_s_trace(tmp_path):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    with Receiver() as collector:
        env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.url, "NO_PROXY": "127.0.0.1"}
        with start(tmp_path, env=env) as server, server.client("support", "1") as client:
            parent = {"_meta": {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}}
            client.request("tools/call", {"name": "get_customer_profile"} | parent)
    sent = b"".join(body for _, _, body in collector.requests)
    spans = {
        span.name: span.trace_id.hex()
        for resource in ExportTraceServiceRequest.FromString(sent).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    }
    assert spans["tools/call get_customer_profile"] == trace
    assert client.token.encode() not in sent
