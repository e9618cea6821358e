"""Scripted upstreams, and hosts of either protocol generation in front of them."""

import json
import os
import sys
from pathlib import Path

from portvakt.harness import PORTVAKT, Connection
from tests.support.server import FENCE

MODERN = "2026-07-28"
_KEY = "io.modelcontextprotocol/"


def tool(name, properties=None, *, reads=True, **more):
    schema = {"type": "object", "properties": properties or {}}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": reads}} | more


def saying(text):
    return {"content": [{"type": "text", "text": text}]}


class Scripted:
    def __init__(self, folder, *tools, **script):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        program = Path(__file__).with_name("upstream_server.py")
        self.command = [sys.executable, "-SP", str(program), str(folder)]
        self.rewrite(*tools, **script)

    def rewrite(self, *tools, **script):
        (draft := self.folder / "draft").write_text(json.dumps({"tools": tools} | script))
        draft.replace(self.folder / "script.json")

    def heard(self, method="tools/call"):
        path = self.folder / "heard.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [frame for frame in map(json.loads, lines) if frame.get("method") == method]

    def table(self, name):
        return f"[upstreams.{name}]\ncommand = {json.dumps(self.command)}\n"


class Host(Connection):
    """Keeps the notices that it gets, and answers each question with `answer(request)`."""

    def __init__(self, command, env=None, revision="2025-11-25", capabilities=None, **options):
        environment = os.environ | {"PORTVAKT_CONSOLE": "off"} | (env or {})
        super().__init__(list(map(str, command)), environment, **options)
        self.notices, self.questions, self.on_message = [], [], self._take
        self.answer = lambda request: {"action": "accept", "content": {}}
        self._envelope = {}
        if revision == MODERN:
            self._envelope = {
                f"{_KEY}protocolVersion": MODERN,
                f"{_KEY}clientCapabilities": capabilities or {},
            }
            self.hello = self.request("server/discover")
        else:
            self.hello = self.initialize(revision, capabilities)

    def begin(self, method, params=None):
        params = params or {}
        meta = self._envelope | params.get("_meta", {})
        return super().begin(method, params | ({"_meta": meta} if meta else {}))

    def request(self, method, params=None):
        result = super().request(method, params)
        while result.get("resultType") == "input_required":
            self.questions += result["inputRequests"].values()
            answers = {key: self.answer(it) for key, it in result["inputRequests"].items()}
            retry = {"inputResponses": answers, "requestState": result["requestState"]}
            result = super().request(method, params | retry)
        return result

    def _take(self, message):
        if "id" in message:
            self.questions.append(message)
            self.send({"jsonrpc": "2.0", "id": message["id"], "result": self.answer(message)})
        else:
            self.notices.append(message)

    def told(self, method):
        self.call("check_approval", id="none")  # Reads what has come in the meantime.
        return [it.get("params") for it in self.notices if it["method"] == method]


def wrap(upstream, *options, **host):
    return Host(
        [*PORTVAKT, "wrap", *options, "--", *getattr(upstream, "command", upstream)], **host
    )


def policy(folder, text):
    (path := Path(folder, "policy.toml")).write_text(f'extends = "desktop"\n{text}', "utf-8")
    return path


def mount(folder, text, **host):
    return Host([*PORTVAKT, "serve", "--policy", policy(folder, text)], **host)


def bare(value):
    """Without fences, and without our own `_meta`."""
    if isinstance(value, str):
        return found[2] if (found := FENCE.fullmatch(value)) else value
    if isinstance(value, list):
        return [bare(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {bare(key): bare(item) for key, item in value.items() if key != "portvakt"}
    return {key: item for key, item in kept.items() if key != "_meta" or item}


def echoed(reply):
    assert reply.outcome == "done", reply.text
    return json.loads(FENCE.search(reply.text)[2])
