"""Streamable HTTP in both protocol generations, on two processes with no sticky routing."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from portvakt.team.shares import TURNS
from tests.support.http import MODERN, OLDER, Client, messages
from tests.support.server import cli, eventually, settled, unfenced
from tests.team.servers import ASK, HTTP, PING, WHY, post, recorded, start, write_policy

REVISIONS = ["2025-03-26", "2025-06-18", OLDER, MODERN]
ASKS = {"elicitation": {"form": {}}}
ACCEPTED = {"action": "accept", "content": {}}
POLICY = {
    "rules": {"ask": ASK, "staff-decide": {"in_host": True, "self_approval": True}},
    "team": {"origins": ["https://app.example.com/"], "hosts": ["Portvakt.internal"]},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("transport")


@pytest.fixture(scope="module")
def server(folder):
    with start(folder, POLICY, env={"PORTVAKT_APPROVAL_WAIT": "20"}) as server:
        yield server


@pytest.fixture(scope="module")
def both(folder, server):
    with start(folder, POLICY, env={"PORTVAKT_APPROVAL_WAIT": "20"}) as other:
        yield [server.url, other.url]


def notification(subject):
    arguments = {"subject": subject, "body": "Hello."} | WHY
    return {"name": "send_notification", "arguments": arguments}


@pytest.mark.parametrize("revision", REVISIONS)
def test_any_replica_answers_any_request(server, both, revision):
    with Client(both, server.token("support", "1"), revision) as client:
        assert "process_refund" not in client.tools()
        replies = [client.call("get_customer_profile") for _ in both]
    assert [reply.outcome for reply in replies] == ["done", "done"]
    rows = recorded(server, 2)
    assert [(row["call"], row["customer"]) for row in rows] == [(it.id, "1") for it in replies]
    assert {row["client"] for row in rows} == {"test-client 1"}


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", MODERN])
async def test_the_sdk_client_is_served(server, mode):
    headers = {"authorization": f"Bearer {server.token('support', '1')}"}
    async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
        transport = streamable_http_client(f"{server.url}/mcp", http_client=http)
        async with mcp.Client(transport, mode=mode) as client:
            assert "get_order_history" in [it.name for it in (await client.list_tools()).tools]
            result = await client.call_tool("get_order_history", {"limit": 1})
    assert len(result.structured_content["orders"]) == 1


def test_a_session_id_is_useless_to_another_caller_and_names_nobody(server):
    with server.client("billing", "1") as first, server.client("support", "2") as second:
        names = [unfenced(it.call("get_customer_profile").data["name"]) for it in (first, second)]
        assert names[0] != names[1]
        theirs = first.headers["mcp-session-id"]
        for made_up in (theirs, "abc", theirs[:-1], "." * 5000):
            assert second.post(PING, {"mcp-session-id": made_up}).status_code == 404
        assert recorded(server)[0]["customer"] == "2"
        borrowed = second.headers | {"mcp-session-id": theirs}
        for method in ("GET", "DELETE"):
            assert HTTP.request(method, f"{server.url}/mcp", headers=borrowed).status_code == 404
        assert post(server, None, mcp_session_id=theirs).status_code == 401
        second.headers |= {"x-portvakt-customer": "1", "x-forwarded-user": "admin"}
        assert unfenced(second.call("get_customer_profile").data["name"]) == names[1]
        assert HTTP.delete(f"{server.url}/mcp", headers=first.headers).status_code == 200
        assert first.post(PING).status_code == 404


@pytest.mark.parametrize("method", ["POST", "GET", "DELETE"])
def test_without_a_token_the_answer_points_to_the_metadata(server, method):
    response = HTTP.request(method, f"{server.url}/mcp?access_token={server.token('support')}")
    address = f"{server.url}/.well-known/oauth-protected-resource/mcp"
    assert response.status_code == 401
    assert response.headers["www-authenticate"] == f'Bearer resource_metadata="{address}"'
    assert HTTP.get(address).json()["resource"] == f"{server.url}/mcp"


def test_unknown_expired_and_revoked_tokens_get_401(server):
    call = PING | {"method": "tools/call", "params": {"name": "get_customer_profile"}}
    expired, revoked = server.token("support", "1", ttl=0.01), server.token("billing", "2")
    assert post(server, revoked, call).json()["result"]["isError"] is False
    cli("token", "revoke", revoked, env=server.env)
    for token in ("pvk_unknown", "a.b.c", expired, revoked):
        response = post(server, token, call)
        assert response.status_code == 401
        assert 'error="invalid_token"' in response.headers["www-authenticate"]
    assert [(it["agent"], it["tool"], it["outcome"]) for it in recorded(server, 2)] == [
        ("support", "get_customer_profile", "denied"),
        ("billing", "get_customer_profile", "denied"),
    ]


def test_a_token_for_an_agent_that_the_policy_lacks_gets_403(server):
    response = post(server, server.token("assistant"))
    assert response.status_code == 403
    assert 'error="insufficient_scope"' in response.headers["www-authenticate"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 421),
        ({"host": "localhost.evil.example:80"}, 421),
        ({"host": 'localhost:1"'}, 421),
        ({"host": "evil.example", "origin": "http://evil.example"}, 421),
        ({"origin": "https://evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"host": "LocalHost:9", "origin": "http://localhost:9"}, 200),
        ({"host": "portvakt.internal:8000"}, 200),
        ({"origin": "https://app.example.com"}, 200),
    ],
)
def test_host_and_origin_are_checked_even_with_a_good_token(server, headers, status):
    assert post(server, server.token("support"), **headers).status_code == status


def test_a_listed_origin_may_call_mcp_from_a_browser_and_nothing_else(server):
    asking = {
        "origin": "https://app.example.com",
        "access-control-request-headers": "authorization",
    }
    allowed = HTTP.options(f"{server.url}/mcp", headers=asking).headers
    assert allowed["access-control-allow-origin"] == asking["origin"]
    assert allowed["access-control-allow-headers"] == "authorization"
    for path in ("/admin/v1/sessions", "/console/", "/metrics"):
        assert HTTP.get(server.url + path, headers=asking).status_code == 403


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", -32700),
        (b"\xff", -32700),
        (b"[" * 100_000, -32700),
        (b"[]", -32600),
        (b'{"id": 1, "method": "ping"}', -32600),
        (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', -32600),
        (b'{"jsonrpc": "2.0", "id": [1], "method": "ping"}', -32600),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": 3}', -32600),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_malformed_message_is_explained_and_recorded(server, body, code):
    response = post(server, server.token("support"), body)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (400, code)
    row = recorded(server)[0]
    assert (row["call"], row["outcome"]) == (error["data"]["portvakt"]["call"], "invalid")


def test_wrong_types_methods_and_revisions_are_refused(server):
    token = server.token("support")
    assert post(server, token, content_type="text/plain").status_code == 415
    assert post(server, token, accept="text/html").status_code == 406
    assert post(server, token, mcp_protocol_version="1999-01-01").status_code == 400
    bearer = {"authorization": f"bearer {token}"}
    assert HTTP.get(f"{server.url}/mcp", headers=bearer).status_code == 405


def test_headers_that_disagree_with_the_body_stop_the_call(server):
    with server.client("support", "1", revision=MODERN) as client:
        frame = client.frame("tools/call", {"name": "get_customer_profile"})
        response = client.post(frame, {"mcp-name": "get_order_history"})
        assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
        row = recorded(server)[0]
        assert (row["tool"], row["outcome"]) == ("get_customer_profile", "invalid")
        assert client.post(client.frame("no/such")).status_code == 404


def test_an_older_host_is_asked_on_the_call_s_own_stream(server):
    with server.client("support", "1", capabilities=ASKS) as client:
        asked = []
        client.on_message = lambda message: asked.append(message) or ACCEPTED
        result = client.request("tools/call", notification("Live"))
    assert [message["method"] for message in asked] == ["elicitation/create"]
    assert result["_meta"]["portvakt"]["outcome"] == "done"


def test_an_answer_counts_only_from_the_caller_who_was_asked(server):
    with (
        server.client("support", "1", capabilities=ASKS) as client,
        server.client("support", "2") as other,
        client.stream(client.frame("tools/call", notification("Mine"))) as response,
    ):
        stream = messages(response)
        answer = {"jsonrpc": "2.0", "id": next(stream)["id"], "result": ACCEPTED}
        assert other.post(answer).status_code == 202
        assert other.post(answer, {"mcp-session-id": client.headers["mcp-session-id"]}).is_error
        time.sleep(0.8)
        client.post(answer | {"result": {"action": "decline"}})
        assert [*stream][-1]["result"]["_meta"]["portvakt"]["outcome"] == "denied"


def test_a_newer_host_may_bring_its_answer_to_another_replica(server, both):
    with Client(both, server.token("support", "1"), MODERN, ASKS) as client:
        asked = client.request("tools/call", notification("Retry"))
        answers = dict.fromkeys(asked["inputRequests"], ACCEPTED)
        again = {"inputResponses": answers, "requestState": asked["requestState"]}
        client.request("tools/call", notification("Retry") | again)
        assert settled(client, asked["_meta"]["portvakt"]["approval"]).outcome == "done"


@pytest.mark.parametrize("revision", [OLDER, MODERN])
def test_a_waiting_call_reports_progress_and_stays_held_when_cancelled(server, revision):
    with server.client("support", "1", revision=revision) as client:
        frame = client.frame("tools/call", notification("Wait") | {"_meta": {"progressToken": 7}})
        with client.stream(frame) as response:
            stream = messages(response)
            assert next(stream)["params"]["progressToken"] == 7
            if revision == OLDER:
                cancel = {"method": "notifications/cancelled", "params": {"requestId": frame["id"]}}
                assert client.post({"jsonrpc": "2.0"} | cancel).status_code == 202
                assert "cancelled" in [*stream][-1]["error"]["message"]
        assert client.call("get_customer_profile").outcome == "done"
    assert recorded(server, tool="send_notification")[0]["outcome"] == "pending"


def test_calls_that_wait_for_a_person_do_not_use_up_their_caller_s_turns(server):
    with server.client("support", "2", revision=MODERN) as client, ExitStack() as waiting:
        client.http.timeout = 10  # Less than the server waits for a person.
        for number in range(TURNS + 1):
            params = notification(f"Number {number}") | {"_meta": {"progressToken": number}}
            response = waiting.enter_context(client.stream(client.frame("tools/call", params)))
            assert response.headers["content-type"] == "text/event-stream"
        assert client.call("get_customer_profile").outcome == "done"


def test_streams_tell_of_a_new_policy_and_end_with_their_token(folder, server):
    def follow(revision):
        with server.client("support", "1", revision=revision) as client, client.listen() as stream:
            client.tools()
            tokens.append(client.token)
            for message in messages(stream):
                if message.get("method") == "notifications/tools/list_changed":
                    told.add(revision)

    tokens, told = [], set()
    with ThreadPoolExecutor() as pool:
        streams = [pool.submit(follow, revision) for revision in (OLDER, MODERN)]
        eventually(lambda: len(tokens) == 2)
        write_policy(folder, POLICY | {"sessions": {"max_ttl": "2h"}})
        try:
            eventually(lambda: len(told) == 2)
        finally:
            list(pool.map(lambda token: cli("token", "revoke", token, env=server.env), tokens))
        for stream in streams:
            stream.result(10)


def test_the_console_is_there_but_not_for_an_agent(server):
    bearer = {"authorization": f"Bearer {server.token('admin')}"}
    page = HTTP.get(f"{server.url}/console", headers=bearer, follow_redirects=True)
    assert page.status_code == 401
    link = cli("approver", "add", "kari", env=server.env).stdout.strip()
    assert "/console/" in link
    with httpx2.Client(follow_redirects=True, trust_env=False, verify=False) as browser:
        assert "kari" in browser.get(link).raise_for_status().text
