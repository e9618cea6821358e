"""Reads over Streamable HTTP: Portvakt on SQLite with tokens and every guard, and bare FastMCP.

Run: python -m benchmarks.over_http [--rounds N]
"""

import argparse
import http.client
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import driver, texts
from benchmarks.reads import BLOCK, jobs_for

OLDER, MODERN = "2025-11-25", "2026-07-28"
CLIENTS = 32
HELLO = {"name": "benchmark", "version": "1"}


class HttpClient:
    """One kept connection. Sending and receiving are apart, so that many can be in flight."""

    def __init__(self, port, revision, token=None):
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        self._ids = itertools.count()
        self._headers = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
        } | ({"authorization": f"Bearer {token}"} if token else {})
        self._meta = {}
        if revision == MODERN:
            envelope = {"protocolVersion": MODERN, "clientInfo": HELLO, "clientCapabilities": {}}
            self._meta["_meta"] = {f"io.modelcontextprotocol/{k}": v for k, v in envelope.items()}
        else:
            hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": HELLO}
            self._post({"id": next(self._ids), "method": "initialize", "params": hello})
            with self._connection.getresponse() as response:
                self._headers["mcp-session-id"] = response.headers["mcp-session-id"]
                response.read()
            self._post({"method": "notifications/initialized"})
            self.receive()
        self._headers["mcp-protocol-version"] = revision

    def _post(self, frame, **headers):
        body = json.dumps({"jsonrpc": "2.0"} | frame).encode()
        self._connection.request("POST", "/mcp", body, self._headers | headers)

    def send(self, job):
        params = {"name": job[0], "arguments": job[1]} | self._meta
        routing = {"mcp-method": "tools/call", "mcp-name": job[0]} if self._meta else {}
        self._post({"id": next(self._ids), "method": "tools/call", "params": params}, **routing)

    def receive(self):
        return self._connection.getresponse().read()

    def close(self):
        self._connection.close()


def time_calls(clients, jobs):
    """Seconds a call, with one in flight on each client. Replies are checked afterwards."""
    bodies = []
    started = time.perf_counter()
    for number in range(len(jobs) + len(clients)):
        client = clients[number % len(clients)]
        if number >= len(clients):
            bodies.append(client.receive())
        if number < len(jobs):
            client.send(jobs[number])
    elapsed = time.perf_counter() - started
    for job, body in zip(jobs, bodies, strict=True):
        last = body if body.startswith(b"{") else body.rpartition(b"\ndata: ")[2]
        result = json.loads(last).get("result")
        if not result or result.get("isError") or not job[2](result):
            sys.exit(f"A wrong reply: {body[:500]}")
    return elapsed / len(jobs)


def start(stack, command_for, environment):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = stack.enter_context(subprocess.Popen(command_for(port), env=environment, **quiet))
    stack.callback(process.terminate)
    while process.poll() is None:
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return port
        except OSError:
            time.sleep(0.1)
    sys.exit(f"{process.args} did not start.")


def compare(title, servers, revision, files, rounds, in_flight):
    def block(port, tokens, jobs):
        # New connections each time, since a server closes those that lie idle.
        clients = [HttpClient(port, revision, next(tokens)) for _ in range(in_flight)]
        if in_flight > 1:
            taken = [time_calls(clients, list(itertools.islice(jobs, 4 * BLOCK)))]
        else:
            taken = [time_calls(clients, [job]) for job in itertools.islice(jobs, BLOCK)]
        for client in clients:
            client.close()
        return taken

    blocks = {
        name: lambda server=server, jobs=jobs_for(files): block(*server, jobs)  # noqa: B008
        for name, server in servers.items()
    }
    driver.report(f"{title}, revision {revision}", driver.interleave(blocks, rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    driver.print_machine()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch, "files")
        folder.mkdir()
        home = {"PORTVAKT_HOME": str(Path(scratch, "home"))}
        environment = os.environ | driver.QUIET_FASTMCP | home
        issue = [*driver.PORTVAKT, "token", "issue", "--agent", "assistant", "--policy", "desktop"]
        tokens = [
            subprocess.run(
                issue, env=environment, capture_output=True, check=True, text=True
            ).stdout
            for _ in range(4)
        ]
        ours = [*driver.PORTVAKT, "serve", str(folder), "--http"]
        port = start(stack, lambda port: [*ours, f"127.0.0.1:{port}"], environment)
        servers = {"Portvakt": (port, itertools.cycle(map(str.strip, tokens)))}
        for name, mode in (("bare FastMCP", "default"), ("bare FastMCP, JSON replies", "json")):
            theirs = driver.fastmcp("fastmcp_http.py", mode)
            port = start(stack, lambda port, theirs=theirs: [*theirs, str(port)], environment)
            servers[name] = (port, itertools.repeat(None))
        small = texts.write_files(folder, ["english", "code", "norwegian"], 4096, 2100)
        large = texts.write_files(folder, ["english", "norwegian"], 50_000, 300)
        for revision in (OLDER, MODERN):
            compare("4 KB read", servers, revision, small, rounds, 1)
            compare("50 KB read", servers, revision, large, rounds, 1)
            compare(f"4 KB reads, {CLIENTS} clients", servers, revision, small, rounds, CLIENTS)


if __name__ == "__main__":
    main()
