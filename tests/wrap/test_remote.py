"""Upstreams over HTTP."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from portvakt.harness import PORTVAKT
from tests.support.needs import ROOT, free_port
from tests.support.server import eventually
from tests.support.upstreams import Host, bare, policy


@contextmanager
def running(port, *options):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    script = ROOT / "tests" / "support" / "upstream_http.py"
    with subprocess.Popen([sys.executable, "-P", script, str(port), *options]) as process:
        try:
            eventually(listens)
            yield
        finally:
            process.kill()


def wrap_url(url, *options, key="letmein", **host):
    command = [*PORTVAKT, "wrap", "--url", url, "--header", "Authorization=KEY", *options]
    return Host(command, env={"KEY": key}, **host)


@pytest.fixture(scope="module")
def url():
    with running(port := free_port()):
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.mark.parametrize("protocol", ["auto", "2026-07-28"])
def test_results_and_progress_pass(url, protocol):
    with wrap_url(url, "--protocol", protocol) as host:
        params = {"name": "add", "arguments": {"a": 2, "b": "3"}, "_meta": {"progressToken": 7}}
        assert host.request("tools/call", params)["structuredContent"] == {"result": 5}
        assert [it["message"] for it in host.told("notifications/progress")] == ["half"]
        assert bare(host.call("large").text) == "word " * 1_000_000


def test_a_wrong_key_is_named_in_the_log(url, tmp_path):
    with (tmp_path / "log").open("w") as log, wrap_url(url, key="wrong", errors=log) as host:
        assert host.tools().keys() == {"check_approval"}
    assert "401. Check the headers" in (tmp_path / "log").read_text()


def test_a_lost_write_is_unknown_and_a_restarted_server_is_found_again(tmp_path):
    port, rules = free_port(), policy(tmp_path, 'rules.go.verdict = "allow"')
    with running(port):
        host = wrap_url(f"http://127.0.0.1:{port}/mcp", "--policy", rules)
        lost = host.call("crash")
    with host, running(port):
        assert "outcome is unknown" in lost.text
        assert host.call("add", a=1, b=1).data == {"result": 2}


def test_the_older_event_stream_transport_works():
    with running(port := free_port(), "sse"), wrap_url(f"http://127.0.0.1:{port}/sse") as host:
        assert host.call("add", a=1, b=1).data == {"result": 2}
