"""Wrapping one MCP server on PostgreSQL: Portvakt with every guard, and IBM ContextForge, tuned.

Run: python -m benchmarks.replicas [--rounds N] [--processes N]

Both check a bearer token, use one PostgreSQL, and get as many processes. Only Portvakt commits a
record of each call. PostgreSQL's programs must be on PATH.
"""

import argparse
import base64
import http.client
import itertools
import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir, closing, suppress
from functools import partial

import psutil

from benchmarks import driver
from benchmarks.over_http import OLDER, HttpClient, start, time_calls
from benchmarks.replicas_upstream import note
from tests.support.postgres import Postgres

UPSTREAM = [sys.executable, str(driver.HERE / "replicas_upstream.py")]
CLIENTS = 32
BLOCK_SECONDS = 1.5
ADMIN = "admin@example.com"
# From its tuning guide and its settings' descriptions. All that it can skip is off.
_OFF = """RATE_LIMITING_ENABLED COMPRESSION_ENABLED STRUCTURED_LOGGING_ENABLED PLUGINS_ENABLED
    DB_METRICS_RECORDING_ENABLED METRICS_AGGREGATION_ENABLED METRICS_ROLLUP_ENABLED ENABLE_METRICS
    METRICS_CLEANUP_ENABLED TOKEN_USAGE_LOGGING_ENABLED AUDIT_TRAIL_ENABLED CORRELATION_ID_ENABLED
    DB_POOL_PRE_PING MCPGATEWAY_UI_ENABLED MCPGATEWAY_A2A_ENABLED LLMCHAT_ENABLED
    MCPGATEWAY_CATALOG_ENABLED MCPGATEWAY_CATALOG_AUTO_HEALTH_CHECK OBSERVABILITY_ENABLED
    OTEL_ENABLE_OBSERVABILITY CPEX_CONTROL_TELEMETRY_ENABLED"""
TUNING = dict.fromkeys(_OFF.split(), "false") | {
    "CACHE_TYPE": "memory",
    "LOG_LEVEL": "ERROR",
    "DISABLE_ACCESS_LOG": "true",
    "DB_POOL_SIZE": "40",
    "TOOL_RATE_LIMIT": "1000000",
    "TOOL_CONCURRENT_LIMIT": "1000",
    "HEALTH_CHECK_INTERVAL": "3600",
    "SSRF_ALLOW_LOCALHOST": "true",
}


class Client(HttpClient):
    def _post(self, frame, **headers):
        # A stateless server gives no session id.
        self._headers = {name: it for name, it in self._headers.items() if it is not None}
        super()._post(frame, **headers)


def output(command, environment):
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.split()[-1]


def portvakt(stack, postgres, wrapped, processes):
    environment = os.environ | {
        "PORTVAKT_HOME": tempfile.mkdtemp(dir="."),
        "PORTVAKT_DATABASE_URL": postgres.new_database(),
        "PORTVAKT_SIGNING_KEY": base64.b64encode(os.urandom(32)).decode(),
    }
    issue = [*driver.PORTVAKT, "token", "issue", "--agent", "assistant", "--policy", "desktop"]
    tokens = [output(issue, environment) for _ in range(8)]

    def command(port):
        return [*driver.PORTVAKT, "wrap", "--http", f"127.0.0.1:{port}", *wrapped]

    return [start(stack, command, environment) for _ in range(processes)], tokens, "lookup"


def contextforge(stack, postgres, upstream, processes, stateful):
    python = driver.peer("contextforge/bin/python")
    passwords = ("PLATFORM_ADMIN_PASSWORD", "BASIC_AUTH_PASSWORD", "DEFAULT_USER_PASSWORD")
    environment = TUNING | {
        "PATH": os.defpath,
        "DATABASE_URL": postgres.new_database().replace("postgresql:", "postgresql+psycopg:"),
        # With this it keeps a session to the upstream, instead of opening one for each call.
        "USE_STATEFUL_SESSIONS": str(stateful),
        "PLATFORM_ADMIN_EMAIL": ADMIN,
        **{
            name: secrets.token_urlsafe(40) for name in ("JWT_SECRET_KEY", "AUTH_ENCRYPTION_SECRET")
        },
        **{name: f"{secrets.token_urlsafe(24)}aZ7!" for name in passwords},
    }
    serve = [python, "-m", "uvicorn", "mcpgateway.main:app", "--no-access-log"]
    serve += ["--timeout-keep-alive", "600", "--host", "127.0.0.1", "--port"]
    ports = [start(stack, lambda port: [*serve, str(port)], environment) for _ in range(processes)]
    issue = [python, "-m", "mcpgateway.utils.create_jwt_token", "--username", ADMIN, "--admin"]
    token = output(
        [*issue, "--exp", "600", f"--secret={environment['JWT_SECRET_KEY']}"], environment
    )
    with closing(http.client.HTTPConnection("127.0.0.1", ports[0], timeout=120)) as connection:
        gateway = {"name": "notes", "url": upstream, "transport": "STREAMABLEHTTP"}
        headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        connection.request("POST", "/gateways", json.dumps(gateway), headers)
        if (response := connection.getresponse()).status >= 300:
            sys.exit(f"ContextForge did not take the upstream: {response.read()[:500]}")
    return ports, [token], "notes-lookup"


def processor_seconds(postgres):
    """Used so far by all servers. Unlike the clock, this holds on a busy machine."""
    master = psutil.Process(int((postgres.folder / "data/postmaster.pid").read_text().split()[0]))
    total = 0
    for process in (*psutil.Process().children(recursive=True), *master.children()):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def block(postgres, gateway, in_flight, costs):
    ports, tokens, tool = gateway
    places = zip(itertools.cycle(ports), itertools.cycle(tokens), range(in_flight))
    clients = [Client(port, OLDER, token) for port, token, _ in places]

    def run(count):
        keys = [secrets.token_hex(4) for _ in range(count)]
        jobs = [(tool, {"key": k}, lambda it, k=k: note(k) in driver.text_of(it)) for k in keys]
        return time_calls(clients, jobs)

    # A session's first call can cost more, and is not counted.
    run(in_flight)
    count = max(int(BLOCK_SECONDS / run(2 * in_flight)), 4 * in_flight)
    before = processor_seconds(postgres)
    seconds = run(count)
    costs.append((processor_seconds(postgres) - before) / count)
    for client in clients:
        client.close()
    return [seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    driver.print_machine()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), ExitStack() as stack:
        postgres, count = Postgres(), options.processes
        stack.callback(postgres.remove)
        postgres.sql(postgres.url(), "ALTER SYSTEM SET max_connections = 500")
        postgres.stop()
        postgres.start()
        url = f"http://127.0.0.1:{start(stack, lambda port: [*UPSTREAM, str(port)], {})}/mcp"
        gateways = {
            "Portvakt": portvakt(stack, postgres, ["--url", url], count),
            "Portvakt, upstream on stdio": portvakt(stack, postgres, ["--", *UPSTREAM], count),
            "ContextForge, stateless": contextforge(stack, postgres, url, count, False),
            "ContextForge, stateful": contextforge(stack, postgres, url, count, True),
        }
        for in_flight in (1, CLIENTS):
            costs = {name: [] for name in gateways}
            blocks = {
                name: partial(block, postgres, gateway, in_flight, costs[name])
                for name, gateway in gateways.items()
            }
            medians = driver.interleave(blocks, options.rounds)
            print(f"\n{in_flight} in flight, {count} processes each")
            for name, seconds in medians.items():
                print(
                    f"  {name:28}{1 / seconds:7.0f} calls/s {seconds / medians['Portvakt']:5.1f} x"
                    f" Portvakt's time  {min(costs[name]) * 1000:6.2f} ms of processor a call",
                    flush=True,
                )


if __name__ == "__main__":
    main()
