"""What a wrapped server learns of the caller."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.http import MODERN, OLDER
from tests.team.servers import start

RESULTS = {
    "initialize": {
        "protocolVersion": OLDER,
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "listener", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {
                "name": "look",
                "inputSchema": {"type": "object"},
                "annotations": {"readOnlyHint": True},
            }
        ]
    },
    "tools/call": {"content": [{"type": "text", "text": "Seen."}]},
}


class KeepsWhatItHears(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        self.server.heard += f"{self.requestline}\n{self.headers}{body}\n"
        frame = json.loads(body)
        answer = {"jsonrpc": "2.0", "id": frame.get("id"), "result": RESULTS.get(frame["method"])}
        self.send_response(200 if "id" in frame else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode() if "id" in frame else b"")

    def do_GET(self):
        self.server.heard += f"{self.requestline}\n{self.headers}"
        self.send_error(405)

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), KeepsWhatItHears) as upstream:
        upstream.heard = ""
        threading.Thread(target=upstream.serve_forever, args=(0.05,), daemon=True).start()
        yield upstream
        upstream.shutdown()


def test_an_upstream_gets_the_operator_s_key_and_never_the_caller_s_token(tmp_path, upstream):
    url = f"http://127.0.0.1:{upstream.server_port}/mcp"
    options = ("--url", url, "--header", "Authorization=KEY")
    env = {"KEY": "Bearer the-operators"}
    with start(tmp_path, {"extends": "desktop"}, *options, command="wrap", env=env) as server:
        for revision in (OLDER, MODERN):
            with server.client("assistant", revision=revision) as client:
                client.headers["cookie"] = "name=crumbs"
                assert "Seen." in client.call("look").text
            assert client.token not in upstream.heard
    assert "the-operators" in upstream.heard and "crumbs" not in upstream.heard
