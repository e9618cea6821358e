"""Servers on policies of a test's own, and what they have recorded."""

import json
import os

import httpx2
import tomlkit

from portvakt.audit import reading
from portvakt.state import State
from portvakt.team import credentials
from tests.support.http import ACCEPT, HttpServer

WHY = {"reason": "The customer asked."}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
HTTP = httpx2.Client(trust_env=False, verify=False, timeout=30)


def write_policy(folder, policy=None):
    draft = folder / "draft.toml"
    draft.write_text(tomlkit.dumps({"extends": "support"} | (policy or {})))
    return draft.replace(folder / "policy.toml")


def start(folder, policy=None, *arguments, env=None, **more):
    """A server with its home in `folder`, on a policy that extends `support`."""
    cleared = {name: "" for name in os.environ if name.startswith(("PORTVAKT_", "OTEL_"))}
    own = {"PORTVAKT_HOME": str(folder / "home"), "PORTVAKT_APPROVAL_WAIT": "0"}
    own["PORTVAKT_MET_URL"] = "http://127.0.0.1:9"
    file = write_policy(folder, policy)
    return HttpServer("--policy", file, *arguments, env=cleared | own | (env or {}), **more)


def post(server, token, frame=PING, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    bearer = {"authorization": f"Bearer {token}"} if token else {}
    body = frame if not isinstance(frame, dict | list) else json.dumps(frame)
    sent = ACCEPT | {"content-type": "application/json"} | bearer | headers
    return HTTP.post(f"{server.url}/mcp", content=body, headers=sent)


def recorded(server, count=1, **wanted):
    with State(server.env) as state:
        return reading.latest(state.database, reading.Filter(**wanted), count)


def admin_client(server, scopes=credentials.SCOPES):
    name = f"shop-{os.urandom(4).hex()}"
    with State(server.env) as state:
        secret = state.change(lambda it: credentials.add(it, name, scopes, by="test"))
    headers = {"authorization": f"Bearer {secret}"}
    client = httpx2.Client(base_url=f"{server.url}/admin/v1", headers=headers, verify=False)
    client.name, client.secret = name, secret
    return client


def hold(client, text=None):
    """A notification, on a policy with `ASK`."""
    note = {"subject": text or os.urandom(4).hex(), "body": "Hello."}
    held = client.call("send_notification", **note, **WHY)
    assert held.outcome == "pending", held.text
    return held


ASK = {"tools": ["send_notification"], "verdict": "ask"}
