"""A real `portvakt serve --http`, and a plain MCP client for either protocol generation."""

import itertools
import json
import os
import subprocess
import tempfile

import httpx2

from portvakt.harness import PORTVAKT, Called
from portvakt.sessions import tokens
from portvakt.state import State

OLDER, MODERN = "2025-11-25", "2026-07-28"
ACCEPT = {"accept": "application/json, text/event-stream"}


class HttpServer:
    """Use it in a `with`. `url` has no path; `env` is for commands that share its state."""

    def __init__(self, *arguments, env=None, command="serve", address="127.0.0.1:0"):
        self.env = os.environ | (env or {})
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*PORTVAKT, command, "--http", address, *map(str, arguments)],
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )
        self.url = self.process.stdout.readline().strip().removesuffix("/mcp")
        assert self.url, self.log()
        self.port = int(self.url.rpartition(":")[2])

    def token(self, agent, customer=None, *, ttl=1800, **more):
        with State(self.env) as state:
            return state.change(
                lambda it: tokens.issue(
                    it, by="test", agent=agent, customer=customer, ttl=ttl, **more
                )
            ).token

    def client(self, agent, customer=None, *, revision=OLDER, capabilities=None, **more):
        return Client(self.url, self.token(agent, customer, **more), revision, capabilities)

    def log(self):
        self._errors.seek(0)
        return self._errors.read()

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self.process.stdout.close()
        self._errors.close()


def messages(response):
    """The JSON-RPC messages in a response of either kind, as they come."""
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        for line in response.iter_lines():
            if line.startswith("data:"):
                yield json.loads(line[5:])
    else:
        yield json.loads(response.read())


class Client:
    """With several URLs it goes round them, request by request, as a balancer would."""

    def __init__(self, urls, token, revision=OLDER, capabilities=None, verify=False):
        self._urls = itertools.cycle([urls] if isinstance(urls, str) else urls)
        self._ids = itertools.count(1)
        self.token, self.revision, self.capabilities = token, revision, capabilities or {}
        self.headers = ACCEPT | {"authorization": f"Bearer {token}"}
        self.http = httpx2.Client(timeout=30, verify=verify, trust_env=False)
        self.on_message = lambda message: None
        """Gets the server's own messages. What it returns for a request is sent as the result."""
        self.info = {"name": "test-client", "version": "1"}
        if revision != MODERN:
            hello = {"protocolVersion": revision, "capabilities": self.capabilities}
            response = self.post(self.frame("initialize", hello | {"clientInfo": self.info}))
            self.hello = response.raise_for_status().json()["result"]
            self.headers["mcp-session-id"] = response.headers["mcp-session-id"]
            self.post({"jsonrpc": "2.0", "method": "notifications/initialized"}).raise_for_status()
        self.headers["mcp-protocol-version"] = revision

    def frame(self, method, params=None):
        params = dict(params or {})
        if self.revision == MODERN:
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientInfo": self.info,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            }
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def _request(self, frame, headers):
        routing = {}
        if self.revision == MODERN and "method" in frame:
            routing["mcp-method"] = frame["method"]
            if name := frame["params"].get("name") or frame["params"].get("uri"):
                routing["mcp-name"] = name
        url = f"{next(self._urls)}/mcp"
        return {"url": url, "json": frame, "headers": self.headers | routing | (headers or {})}

    def post(self, frame, headers=None):
        return self.http.post(**self._request(frame, headers))

    def stream(self, frame):
        return self.http.stream("POST", **self._request(frame, None))

    def listen(self):
        """The stream of what the server says unasked. Use it in a `with`."""
        if self.revision == MODERN:
            wanted = {"notifications": {"toolsListChanged": True}}
            return self.stream(self.frame("subscriptions/listen", wanted))
        return self.http.stream("GET", f"{next(self._urls)}/mcp", headers=self.headers)

    def request(self, method, params=None):
        with self.stream(self.frame(method, params)) as response:
            for message in messages(response.raise_for_status()):
                if "method" in message and (result := self.on_message(message)) is not None:
                    self.post({"jsonrpc": "2.0", "id": message["id"], "result": result})
        assert "result" in message, message
        return message["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        return Called(self.request("tools/call", {"name": tool, "arguments": arguments}))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
