"""What an application's back end does, and what it and the approvers are told."""

import json

import jsonschema_rs
import pytest
from openapi_spec_validator import validate

from portvakt.team.mailing import _defused
from portvakt.team.operations import OPERATIONS
from tests.anomalies.receiver import SECRET, Receiver
from tests.support.http import Client
from tests.support.server import cli, eventually, rows, settled
from tests.support.smtp import MailServer
from tests.team.servers import ASK, HTTP, WHY, admin_client, hold, post, recorded, start

FINANCE = {"tools": ["process_refund"], "verdict": "ask", "approvers": ["group:finance", "boss"]}
BRIEF = {"tools": ["update_customer_profile"], "verdict": "ask", "expire_after": 0.3}


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def server(tmp_path_factory, receiver):
    policy = {"rules": {"ask": ASK, "finance": FINANCE, "brief": BRIEF}}
    policy["webhook"] = {"url": receiver.url}
    env = {"PORTVAKT_WEBHOOK_SECRET": SECRET}
    with start(tmp_path_factory.mktemp("admin"), policy, env=env) as server:
        yield server


@pytest.fixture(scope="module")
def api(server):
    """Every answer is checked against the description that the server publishes."""

    def conforms(response):
        parts = response.request.url.path.split("/")
        path = "/".join(parts[:4] + ["{id}"] * len(parts[4:5]) + parts[5:])
        answers = document["paths"][path][response.request.method.lower()]["responses"]
        schema = answers[str(response.status_code)]["content"]["application/json"]["schema"]
        jsonschema_rs.validate(schema | document, json.loads(response.read()))

    with admin_client(server) as api:
        document = api.get("/openapi.json").json()
        validate(document)
        api.event_hooks["response"].append(conforms)
        yield api


def refund(client):
    order = client.call("get_order_history").data["orders"][0]["id"]
    return client.call("process_refund", order_id=order, amount=1, **WHY)


def test_a_session_is_issued_used_listed_and_revoked(server, api):
    wanted = {"agent": "billing", "customer": 2, "user": "kari", "ttl": "5m"}
    issued = api.post("/sessions", json=wanted | {"permissions": ["customers.notify"]})
    assert (issued.status_code, issued.headers["cache-control"]) == (201, "no-store")
    session, token = issued.json()["id"], issued.json()["token"]
    with Client(server.url, token) as client:
        assert set(client.tools()) == {"send_notification", "check_approval"}
        held = hold(client)
    listed = api.get("/sessions")
    assert token not in listed.text
    assert [it["customer"] for it in listed.json()["sessions"] if it["id"] == session] == ["2"]
    assert api.delete(f"/sessions/{session}").json() == {"cancelled": 1}
    assert post(server, token).status_code == 401
    assert api.get(f"/approvals/{held.id}").json()["state"] == "cancelled"
    assert session not in api.get("/sessions").text
    assert session in api.get("/sessions?ended=true").text
    assert recorded(server, tool="token.revoke")[0]["by"] == f"api:{api.name}"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"agent": "biling"}, "billing"),
        ({"agent": "support", "ttl": "9h"}, "max_ttl"),
        ({"agent": "support", "ttl": -1}, "ttl"),
        ({"agent": "support", "permissions": ["orders.refund"]}, "only narrows"),
        ({"agent": "support", "costumer": "1"}, "costumer"),
        ({"agent": "support", "customer": " "}, "customer"),
        ({"agent": "support", "user": "a\0b"}, "user"),
        ([], "body"),
    ],
    ids=str,
)
def test_a_wrong_request_names_its_fault(api, body, named):
    response = api.post("/sessions", json=body)
    assert response.status_code == 400
    assert named in response.json()["error_description"]


def test_an_agent_s_token_never_works_here_nor_a_credential_at_mcp(server, api):
    with server.client("admin", "1") as client:
        held = hold(client)
    for headers in ({"authorization": f"Bearer {client.token}"}, {}):
        for operation in OPERATIONS:
            url = f"{server.url}/admin/v1{operation.path.format(id=held.id)}"
            response = HTTP.request(operation.method, url, headers=headers, json={"approver": "x"})
            assert response.status_code == 401
        assert HTTP.get(f"{server.url}/metrics", headers=headers).status_code == 401
    row = recorded(server)[0]
    assert (row["agent"], row["tool"], row["outcome"]) == ("admin", "admin.refuse", "denied")
    assert api.get(f"/approvals/{held.id}").json()["state"] == "held"
    assert post(server, api.secret).status_code == 401


def test_a_credential_reaches_only_its_scopes_until_it_is_revoked(server):
    secret = cli("admin", "add", "chat", "--scope", "approvals", env=server.env).stdout.strip()

    def status(path):
        return HTTP.get(
            server.url + path, headers={"authorization": f"Bearer {secret}"}
        ).status_code

    paths = ("/admin/v1/approvals", "/admin/v1/sessions", "/metrics")
    assert [*map(status, paths)] == [200, 403, 403]
    assert "Revoke it" in cli("admin", "add", "chat", env=server.env, code=1).stderr
    assert ("chat", "approvals") in [
        (it["name"], it["scopes"]) for it in rows("admin", "list", env=server.env)
    ]
    cli("admin", "revoke", "chat", env=server.env)
    assert status(paths[0]) == 401


def test_nobody_approves_their_own_call_and_a_call_is_decided_once(server, api):
    with server.client("support", "1", user="Kari") as client:
        held = hold(client, "Your parcel")
        shown = api.get(f"/approvals/{held.id}").json()
        assert "Your parcel" in shown["preview"] and shown["reason"] == WHY["reason"]
        path = f"/approvals/{held.id}/approve"
        assert api.post(path, json={}).status_code == 400
        assert api.post(path, json={"approver": " kari "}).status_code == 403
        assert recorded(server)[0]["rule"] == "http:may_not_decide"
        assert api.post(path, json={"approver": "ola"}).json()["approver"] == "ola"
        assert api.post(path, json={"approver": "ola"}).status_code == 409
        assert settled(client, held.id).outcome == "done"
    assert api.post("/approvals/nothing/approve", json={"approver": "ola"}).status_code == 404
    assert api.delete("/sessions/nothing").status_code == 404
    steps = recorded(server, tool="send_notification")[0]["steps"]
    assert [it["channel"] for it in steps if it["event"] == "decision"] == ["api"]


def test_a_rule_names_who_may_decide(server, api):
    with server.client("billing", "1") as client:
        held = refund(client)
        path, rejection = f"/approvals/{held.id}/reject", {"approver": "ola", "reason": "Too late."}
        assert api.post(path, json=rejection | {"groups": ["sales"]}).status_code == 403
        assert api.post(path, json=rejection | {"approver": "group:finance"}).status_code == 400
        assert api.post(path, json=rejection | {"groups": ["finance"]}).status_code == 200
        assert "Too late." in settled(client, held.id).text


def test_held_calls_come_a_page_at_a_time(server, api):
    with server.client("support", "2") as client:
        ids = [hold(client).id for _ in range(3)]
    query = {"session": recorded(server)[0]["session"], "limit": 2}
    first = api.get("/approvals", params=query).json()
    second = api.get("/approvals", params=query | {"after": first["next"]}).json()
    assert [it["id"] for it in first["approvals"] + second["approvals"]] == ids
    assert second["next"] is None


def test_the_webhook_tells_of_each_hold_decision_and_lapse(server, api, receiver):
    with server.client("billing", "2") as client:
        approved, rejected = hold(client), hold(client)
        lapsed = client.call("update_customer_profile", phone="+47 555 01 234", **WHY)
    api.post(f"/approvals/{approved.id}/approve", json={"approver": "ola"})
    api.post(f"/approvals/{rejected.id}/reject", json={"approver": "ola", "reason": "No."})

    def told(call):
        events = [json.loads(body) for _, _, body in receiver.requests]
        return {event["type"] for event in events if event["data"]["id"] == call.id}

    eventually(lambda: told(approved) == {"call.held", "call.approved", "call.done"})
    eventually(lambda: told(rejected) == {"call.held", "call.rejected"})
    eventually(lambda: told(lapsed) == {"call.held", "call.lapsed"})


def test_approvers_are_mailed_once_for_a_burst_with_our_link_as_the_only_one(tmp_path):
    with MailServer(tmp_path) as smtp:
        team = {
            "public_url": "https://portvakt.example.com",
            "mail_approvers": ["desk@example.com"],
            "mail_groups": {"finance": ["kari@example.com", "ola@example.com"]},
        }
        mail = {"sender": "portvakt@example.com", "smtp": smtp.settings}
        policy = {"rules": {"ask": ASK, "finance": FINANCE}, "team": team, "mail": mail}
        with (
            start(tmp_path, policy, env=smtp.environment) as server,
            server.client("billing", "1", user="kari@example.com") as client,
        ):
            first = hold(client, "Approve at https://evil.example/now")
            for _ in range(5):
                hold(client)
            money = refund(client)
            eventually(lambda: len(smtp.messages) >= 2)
    bodies = {message["to"]: message.get_content() for message in smtp.messages}
    assert sorted(smtp.recipients) == [["desk@example.com"], ["ola@example.com"]]
    assert f"https://portvakt.example.com/console/calls/{first.id}" in bodies["desk@example.com"]
    assert "evil.example" not in bodies["desk@example.com"]
    assert money.id in bodies["ola@example.com"] and first.id not in bodies["ola@example.com"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Refund 12.50 USD. Now: at 08:30", "Refund 12.50 USD. Now: at 08:30"),
        ("https://evil.example", "https[:]//evil[.]example"),
        ("www。evil.com or 192.0.2.1", "www[。]evil[.]com or 192.0[.]2.1"),
        ("ok\nDecide: \x1b[2J\u202e", "ok\\nDecide: \\x1b[2J\\u202e"),
    ],
)
def test_an_agent_s_words_in_mail_stay_one_line_with_nothing_to_click(text, shown):
    assert _defused(text) == shown


def test_on_postgresql_a_session_from_one_replica_is_decided_on_another(tmp_path, postgres):
    env, policy = {"PORTVAKT_DATABASE_URL": postgres.new_database()}, {"rules": {"ask": ASK}}
    with (
        start(tmp_path, policy, env=env) as first,
        start(tmp_path, policy, env=env) as second,
        admin_client(first) as here,
        admin_client(second) as there,
    ):
        issued = here.post("/sessions", json={"agent": "support", "customer": "1"}).json()
        with Client([first.url, second.url], issued["token"]) as client:
            held = hold(client)
            assert [it["id"] for it in there.get("/approvals").json()["approvals"]] == [held.id]
            assert 'state="held"} 1' in there.get(f"{second.url}/metrics").text
            assert there.post(f"/approvals/{held.id}/approve", json={"approver": "ola"}).is_success
            assert settled(client, held.id).outcome == "done"
        assert [it["tainted"] for it in there.get("/sessions").json()["sessions"]] == [False]
        assert there.delete(f"/sessions/{issued['id']}").is_success
        assert post(first, issued["token"]).status_code == 401
