"""Sizes, rates and connections, and what it takes to listen at all."""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
import trustme

from portvakt.team.listener import listen
from portvakt_policies.errors import SetupError
from portvakt_policies.sections.team import Team
from tests.support.http import MODERN, Client
from tests.support.server import cli
from tests.team.servers import PING, post, recorded, start

LIMITS = {
    "max_body_bytes": 10_000,
    "requests_per_minute": 40,
    "max_open_requests": 3,
    "max_connections": 12,
    "read_timeout": 1.5,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with start(tmp_path_factory.mktemp("limits"), {"team": LIMITS}) as server:
        yield server


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=10)


def reply_to(server, data):
    """The first line of the answer, or nothing if the server hangs up."""
    with connect(server) as connection, suppress(ConnectionError):
        connection.sendall(data)
        return connection.makefile("rb").readline()
    return b""


def head(token, length):
    return (
        f"POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n"
        f"content-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    ).encode()


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(server):
    token = server.token("support")
    assert b" 413 " in reply_to(server, head(token, 10**12))
    assert post(server, token, iter([b" " * 6000] * 2)).status_code == 413
    assert [row["rule"] for row in recorded(server, 2)] == ["http:too_large"] * 2
    assert post(server, token, PING | {"params": {"_meta": {"x": "x" * 9000}}}).status_code == 200


def test_long_headers_are_refused(server):
    begun = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nx: "
    assert b" 200 " in reply_to(server, begun + b"x" * 30_000 + b"\r\n\r\n")
    for ending in (b"\r\n\r\n", b""):
        assert b" 400 " in reply_to(server, begun + b"x" * 70_000 + ending)


def test_a_request_that_never_arrives_is_not_waited_for(server):
    unfinished = [b"", b"POST /mcp HTTP/1.1\r\nho", head(server.token("support"), 50) + b"{"]
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda data: reply_to(server, data), unfinished))
    assert [reply[9:12] for reply in replies] == [b"", b"", b"408"]


def test_a_noisy_caller_is_slowed_alone_and_cannot_fill_the_log(server):
    noisy, quiet = server.token("billing"), server.token("support")
    answers = [post(server, noisy) for _ in range(200)]
    refused = [answer for answer in answers if answer.status_code == 429]
    assert all(answer.status_code == 200 for answer in answers[:40])
    assert len(refused) > 140 and int(refused[0].headers["retry-after"]) >= 1
    assert post(server, quiet).status_code == 200
    assert 60 <= len(recorded(server, 500, agent="billing", outcome="denied")) < 90
    time.sleep(1)
    for _ in range(3):
        post(server, noisy)
    rows = recorded(server, 30, agent="billing")
    assert sum(row.get("unrecorded_refusals", 0) for row in rows) > 50


def test_one_caller_s_open_streams_and_strangers_idle_connections_shut_nobody_out(server):
    with ExitStack() as stack:
        client = stack.enter_context(server.client("support", revision=MODERN))
        streams = [stack.enter_context(client.listen()) for _ in range(4)]
        assert [stream.status_code for stream in streams] == [200, 200, 200, 429]
        idle = [stack.enter_context(connect(server)) for _ in range(30)]
        other = stack.enter_context(server.client("support", "1"))
        assert other.call("get_customer_profile").outcome == "done"
        idle[0].settimeout(0.5)
        with suppress(ConnectionError):
            assert idle[0].recv(1) == b""
        assert client.post(client.frame("tools/list")).status_code == 429


def test_https_is_served_with_the_policy_s_certificate(tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    both = tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(both)
    tls = {"certificate_file": str(both), "key_file": str(both)}
    with start(tmp_path, {"team": {"tls": tls}}) as server:
        assert server.url.startswith("https://")
        with Client(server.url, server.token("support", "1"), verify=trust) as client:
            assert client.call("get_customer_profile").outcome == "done"


@pytest.mark.parametrize(
    ("address", "settings", "advice"),
    [
        ("0.0.0.0:0", {}, "behind_proxy"),
        ("[::]:0", {"public_url": "https://example.com"}, "behind_proxy"),
        ("0.0.0.0:0", {"behind_proxy": True}, "public_url"),
        ("8000", {}, "HOST:PORT"),
        (":8000", {}, "HOST:PORT"),
        ("localhost:99999", {}, "HOST:PORT"),
        ("localhost:0", {"tls": {"certificate_file": "no", "key_file": "no"}}, "team.tls"),
    ],
)
def test_an_unsafe_or_unusable_address_is_refused(address, settings, advice):
    with pytest.raises(SetupError, match=advice):
        listen(address, Team.model_validate(settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"public_url": "http://example.com"},
        {"public_url": "https://example.com/mcp"},
        {"origins": ["*"]},
        {"hosts": ["*"]},
        {"oidc": {"issuer": "http://example.com", "audience": "x"}},
        {"oidc": {"issuer": "https://example.com"}},
    ],
)
def test_unsafe_settings_are_refused(settings):
    with pytest.raises(ValueError):
        Team.model_validate(settings)


def test_the_command_explains_a_taken_port_and_a_misplaced_option(server):
    taken = cli("serve", "--policy", "support", "--http", f"127.0.0.1:{server.port}", code=1)
    assert "Cannot listen" in taken.stderr and "Traceback" not in taken.stderr
    assert "token issue" in cli("serve", "--http", "127.0.0.1:0", "--customer", 1, code=2).stderr
