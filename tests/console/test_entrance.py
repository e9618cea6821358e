"""Who gets in, and what a request has to carry."""

import os
import socket
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from portvakt.console import passes
from portvakt.console.passes import Kind, Person, Role
from portvakt.console.site import COOKIE
from portvakt.sessions import freezes
from tests.console.support import ADDRESS, Visitor, mounted, root_of, running_console
from tests.support.needs import free_port
from tests.support.server import cli, start

_OPEN = ("/enter", "/static")


def routes(app, method):
    console = app.routes[0].app
    found = [it for it in console.routes if it.path not in _OPEN and method in it.methods]
    assert len(found) > 5
    return [route.path.replace("{id}", "abc") for route in found]


def test_the_printed_link_works_once_and_is_stored_nowhere():
    port = free_port()
    with running_console("--port", str(port)) as link, httpx2.Client(trust_env=False) as owner:
        assert link.startswith(f"http://127.0.0.1:{port}/")
        assert owner.head(link).status_code == 401
        entered = owner.get(link)
        cookie = entered.headers["set-cookie"]
        assert "HttpOnly" in cookie and f"Path={urlsplit(root_of(link)).path};" in cookie
        assert "Nothing needs you" in owner.get(link, follow_redirects=True).text
        assert httpx2.get(link, trust_env=False).status_code == 401

        stranger = httpx2.get(f"http://127.0.0.1:{port}/", trust_env=False)
        assert stranger.status_code == 401
        assert urlsplit(root_of(link)).path not in stranger.text
        assert "--port" in cli("console", "--no-open", "--port", port, code=1).stderr

        files = [it for it in Path(os.environ["PORTVAKT_HOME"]).rglob("*") if it.is_file()]
        stored = b"".join(file.read_bytes() for file in files)
        for secret in (link.partition("=")[2], owner.cookies[COOKIE]):
            assert secret.encode() not in stored


@pytest.mark.skipif(
    sys.platform != "linux" or os.getuid() != 0, reason="it takes root on Linux to be someone else"
)
def test_another_account_cannot_use_the_link():
    with running_console() as link:
        address = urlsplit(link)
        os.seteuid(65534)
        try:
            theirs = socket.socket()
        finally:
            os.seteuid(0)
        with theirs:
            theirs.connect((address.hostname, address.port))
            request = f"GET {address.path}?{address.query} HTTP/1.1\r\nHost: {address.netloc}"
            theirs.sendall(f"{request}\r\n\r\n".encode())
            assert theirs.recv(4096).startswith(b"HTTP/1.1 401")
        assert httpx2.get(link, trust_env=False).status_code == 303


def test_fetch_url_learns_nothing_even_where_loopback_is_allowed(tmp_path, folder):
    port = free_port()
    policy = tmp_path / "policy.toml"
    policy.write_text(
        f'extends = "desktop"\n[web]\nprivate_hosts = ["127.0.0.1:{port}"]\n'
        '[rules.any-page]\ntools = ["fetch_url"]\nverdict = "allow"\n'
    )
    with running_console("--port", str(port)) as link, start(folder, "--policy", policy) as server:
        server.call("delete_file", path=str(folder / "a.txt"))
        for url in (f"{root_of(link)}/", f"{root_of(link)}/activity.csv", link):
            reply = server.call("fetch_url", url=url)
            assert reply.outcome == "failed", reply.text
            assert "a.txt" not in reply.text


def test_every_page_and_button_needs_a_sign_in(app):
    stranger = Visitor(app)
    for method in ("GET", "POST"):
        assert {stranger.request(method, it).status_code for it in routes(app, method)} == {401}


def test_every_button_needs_its_own_sign_ins_token(app, state, kari):
    others = Visitor(app).enter(state, "ola").csrf
    for path in routes(app, "POST"):
        for form in ({}, {"csrf": others}, {"csrf": "æ"}):
            assert kari.post(path, data=form | {"agent": "*"}).status_code == 403, path
    assert state.read(freezes.list_freezes) == []


def test_a_viewer_can_press_nothing_that_changes_anything(app, state):
    viewer = Visitor(app).enter(state, role=Role.VIEWER)
    form = {"csrf": viewer.csrf, "agent": "*"}
    for path in set(routes(app, "POST")) - {"/leave", "/verification"}:
        refusal = viewer.post(path, data=form)
        assert refusal.status_code == 403 and "viewer" in refusal.text, path
    assert [it.string for it in viewer.read("/overview")("button")] == ["Sign out"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://team.example"}, 200),
        ({"host": "TEAM.example:443"}, 200),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "https://team.example:8443"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "other.example"}, 400),
        ({"host": "team.example.other.example"}, 400),
    ],
)
def test_host_and_origin_are_checked(state, kari, headers, status):
    action, fields = kari.form("Freeze all agents", "/overview")
    assert kari.post(action, data=fields, headers=headers).status_code == status
    assert bool(state.read(freezes.list_freezes)) == (status == 200)


def test_every_answer_carries_a_strict_policy(app, kari):
    pages = map(kari.get, ("/", "/pulse", "/absent", "/static/console.js", "/activity.csv"))
    for response in (*pages, Visitor(app).get("/")):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and response.headers["cache-control"] == "no-store"


def test_a_pass_is_good_only_for_its_kind_its_console_and_its_time(app, state):
    def issue(kind, address=ADDRESS, seconds=60):
        person = Person("kari", Role.APPROVER)
        return state.change(lambda it: passes.issue(it, kind, address, person, seconds))

    def as_link(secret):
        return Visitor(app).get(passes.link(ADDRESS, secret)).status_code

    def as_cookie(secret):
        return Visitor(app).get("/", headers={"cookie": f"{COOKIE}={secret}"}).status_code

    for use, kind, wrong in (
        (as_link, Kind.ONE_TIME, Kind.SIGN_IN),
        (as_cookie, Kind.SIGN_IN, Kind.ONE_TIME),
    ):
        assert use(issue(kind)) == 200
        assert use(issue(wrong)) == use(issue(kind, "http://127.0.0.1:1/desktop")) == 401
        brief = issue(kind, seconds=0.01)
        time.sleep(0.02)
        assert use(brief) == 401


def test_signing_out_ends_the_sign_in_on_every_replica(state, kari):
    elsewhere = Visitor(mounted(state))
    elsewhere.cookies = kari.cookies
    assert elsewhere.get("/").status_code == 200
    assert kari.press("Sign out").status_code == 401
    assert elsewhere.get("/").status_code == 401


def test_odd_input_gets_an_answer_and_no_crash(kari):
    for value in ("%00", "%ff", "-1", "9" * 5000, "%C2%B2", "%25", "'"):
        for path in ("/?skip={}", "/overview?period={0}&skip={0}", "/activity?before={}"):
            assert kari.get(path.format(value)).status_code == 200
        assert kari.get(f"/activity?q={value}&session={value}&outcome={value}").status_code == 200
        assert kari.get(f"/calls/{value}").status_code == 400
        assert kari.post(f"/calls/{value}/undo", data={"csrf": kari.csrf}).status_code == 400
    assert kari.post("/freeze", data={"csrf": kari.csrf, "agent": "x" * 300_000}).status_code == 413
