"""A real nginx on loopback, with the configuration that compose.yaml uses."""

import socket
import subprocess
from contextlib import suppress

from tests.support.needs import ROOT, free_port, program
from tests.support.server import eventually


class Balancer:
    def __init__(self, folder, ports):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = folder / "upstreams.log"
        site = (ROOT / "deploy" / "nginx.conf").read_text(encoding="utf-8")
        site = site.replace("listen 8080", f"listen 127.0.0.1:{self.port}")
        for number, port in enumerate(ports, 1):
            site = site.replace(f"replica-{number}:8000", f"127.0.0.1:{port}")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; error_log {folder}/errors;"
            "events { worker_connections 1000; } http { log_format who '$upstream_addr $status';"
            f"access_log {self._log} who;"
            f"{''.join(f'{kind}_temp_path {folder}/{kind};' for kind in kinds)}\n{site}}}",
            encoding="utf-8",
        )
        command = [program("nginx"), "-e", folder / "errors", "-c", folder / "nginx.conf"]
        self._process = subprocess.Popen(command)
        eventually(self._listens)

    def served_by(self, port):
        return self._log.read_text(encoding="utf-8").splitlines().count(f"127.0.0.1:{port} 200")

    def _listens(self):
        assert self._process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait(30)
