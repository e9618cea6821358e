"""The protocol's own conformance suite, through `wrap --http` in front of our fixture server."""

import json
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.needs import missing, program
from tests.team.servers import start

FIXTURE = Path(__file__).with_name("fixture_server.py")
POLICY = {
    "extends": "desktop",
    "upstreams": {"wrapped": {"sampling": True, "tools": {"*": {"effect": "read"}}}},
}


class AddsAToken(socketserver.BaseRequestHandler):
    """The suite sends no token. This adds one, and leaves every other byte as it was."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.behind)) as server:
            threading.Thread(target=self._answer, args=(server,), daemon=True).start()
            requests = self.request.makefile("rb")
            with suppress(OSError):
                while head := requests.readline():
                    head += f"authorization: Bearer {self.server.token}\r\n".encode()
                    length = 0
                    while (line := requests.readline()).strip():
                        head += line
                        if line.lower().startswith(b"content-length:"):
                            length = int(line[15:])
                    server.sendall(head + b"\r\n" + requests.read(length))
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)

    def _answer(self, server):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


@contextmanager
def proxy_to(server):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), AddsAToken) as proxy:
        proxy.daemon_threads, proxy.behind = True, server.port
        proxy.token = server.token("assistant")
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://localhost:{proxy.server_address[1]}/mcp"
        proxy.shutdown()


def installed(package):
    """Both versions bring a program of the same name, so it only shows where they are."""
    return Path(program("conformance")).parent.parent / package


def run_suite(folder, package, version, wrap_options, suite_options):
    """Each scenario's checks, by the scenario's name."""
    suite, node = installed(package), program("node")
    if int(subprocess.check_output([node, "--version"]).partition(b".")[0][1:]) < 22:
        missing("the conformance suite needs Node 22 or later; .ci/run installs it")
    assert json.loads((suite / "package.json").read_text())["version"] == version
    command = (*wrap_options, "--", sys.executable, "-W", "ignore", FIXTURE)
    with start(folder, POLICY, *command, command="wrap") as server, proxy_to(server) as url:
        arguments = ["server", "--url", url, "-o", folder / "results", *suite_options]
        subprocess.run([node, suite / "dist" / "index.js", *arguments], cwd=folder, timeout=200)
        assert '"level": "error"' not in (log := server.log()), log
    return {
        file.parent.name.removeprefix("server-").rsplit("-", 6)[0]: json.loads(file.read_text())
        for file in (folder / "results").glob("*/checks.json")
    }


def complaints(results):
    for scenario, checks in results.items():
        assert "SUCCESS" in [check["status"] for check in checks], f"{scenario} checked nothing"
    return {
        (scenario, check["id"]): check.get("errorMessage")
        for scenario, checks in results.items()
        for check in checks
        if check["status"] in ("FAILURE", "WARNING")
    }


def test_the_scenarios_of_the_handshake_revisions(tmp_path):
    results = run_suite(tmp_path, "conformance-stable", "0.1.16", (), ())
    assert len(results) == 30
    assert complaints(results) == {}


def test_the_scenarios_that_2026_07_28_requires(tmp_path):
    revision = "2026-07-28"
    results = run_suite(
        tmp_path,
        "conformance-next",
        "0.2.0-alpha.12",
        ("--protocol", revision),
        ("--requirements", revision),
    )
    listing = (installed("conformance-next") / "requirements" / f"{revision}.yaml").read_text()
    required = listing.partition("\nserver:\n")[2].partition("\n\n")[0].replace("- ", "").split()
    assert len(required) == 37
    not_yet_required = ["http-header-validation", "http-custom-header-server-validation"]
    assert complaints({name: results[name] for name in required + not_yet_required}) == {}
