"""Personal links, company sign-in, and who may decide."""

import base64
import hashlib
import io
import os
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from werkzeug.wrappers import Request

from portvakt.console.passes import Role
from portvakt.sessions import tokens
from portvakt.state import State
from portvakt_policies.errors import SetupError
from portvakt_policies.sections.console import Console
from portvakt_policies.sections.team import Oidc
from tests.console.support import ADDRESS, Visitor, mounted
from tests.support.oidc import OidcProvider
from tests.support.server import cli, eventually, rows, start

SETTINGS = Console(
    client_id="console",
    client_secret_variable="CLIENT_SECRET",
    approver_groups=("finance",),
    viewer_groups=("staff",),
)


def test_a_personal_link_lasts_until_it_is_replaced_or_removed(state):
    assert "--url" in cli("approver", "add", "Kari", code=2).stderr
    app = mounted(state)
    first = cli("approver", "add", "Kari", "--group", "finance").stdout.strip()
    assert first.startswith(f"{ADDRESS}/")
    laptop, phone = Visitor(app), Visitor(app)
    assert "Kari, approver" in laptop.get(first).text
    assert "Secure" in phone.get(first).history[0].headers["set-cookie"]

    second = cli("approver", "add", "kari", "--role", "viewer").stdout.strip()
    assert laptop.get("/").status_code == phone.get(first).status_code == 401
    assert "kari, viewer" in laptop.get(second).text
    assert [(it["name"], it["role"]) for it in rows("approver", "list")] == [("kari", "viewer")]

    assert "group:" in cli("approver", "add", "group:finance", code=1).stderr
    cli("approver", "remove", "KARI")
    assert laptop.get("/").status_code == phone.get(second).status_code == 401
    assert "approver list" in cli("approver", "remove", "kari", code=1).stderr


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_only_the_named_group_decides_and_never_its_own(database, request, tmp_path, folder):
    if database == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
        request.getfixturevalue("monkeypatch").setenv("PORTVAKT_DATABASE_URL", url)
    policy = tmp_path / "policy.toml"
    policy.write_text(
        '[agents.clerk]\npermissions = ["files.*"]\n[rules.finance]\napprovers = ["group:finance"]'
    )
    with State() as state, State() as replica:
        issued = state.change(
            lambda it: tokens.issue(it, by="x", agent="clerk", ttl=600, user="Ola")
        )
        app = mounted(state)
        kari = Visitor(app).enter(state, "kari", groups=("finance",))
        with start(folder, "--policy", policy, env={"PORTVAKT_TOKEN": issued.token}) as server:
            held = server.call("delete_file", path=str(folder / "a.txt"))
            action, fields = kari.form("Approve")
            for name, role, groups, why in (
                ("ola", Role.APPROVER, ("finance",), "on your behalf"),
                ("per", Role.APPROVER, ("sales",), "Only these may decide"),
                ("liv", Role.VIEWER, ("finance",), "viewer"),
            ):
                other = Visitor(app).enter(state, name, role, groups)
                assert why in other.text() and not other.read().main("button")
                refusal = other.post(action, data=fields | {"csrf": other.csrf})
                assert refusal.status_code == 403 and why in refusal.text
            assert kari.get("/pulse").json()["held"] == 1

            elsewhere = Visitor(mounted(replica))
            elsewhere.cookies = kari.cookies
            assert elsewhere.post(action, data=fields).status_code == 200
            eventually(lambda: "Done" in kari.text())
        assert not (folder / "a.txt").exists()
        assert "Approved by kari" in kari.text(f"/calls/{held.id}")
        assert "a.txt" in kari.text("/activity?q=A.TXT&outcome=done")
        assert kari.read("/overview").select_one(".questions .total").text == "1"
        kari.press("Undo")
        assert (folder / "a.txt").exists()
        eventually(lambda: "The log verifies" in kari.text("/activity"))


@pytest.fixture(scope="module")
def provider():
    with OidcProvider() as provider:
        provider.add_user("1", email="kari@example.com", groups=["staff", "finance"])
        provider.add_user("2", email="ola@example.com", groups=["staff"])
        provider.add_user("3", email="per@example.com", groups=["guests"])
        provider.add_user("4", email="liv@example.com", email_verified=False, groups=["finance"])
        yield provider


@pytest.fixture
def company(state, provider, monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", "a secret")
    oidc = Oidc(issuer=provider.issuer, user_claim="email")
    return lambda: Visitor(mounted(state, SETTINGS, oidc=oidc))


def begin(visitor, path="/company"):
    return visitor.get(path, follow_redirects=False).headers["location"]


@pytest.mark.parametrize(
    ("user", "status", "words"),
    [
        ("1", 200, "kari@example.com, approver"),
        ("2", 200, "ola@example.com, viewer"),
        ("3", 403, "in no group"),
        ("4", 403, "did not vouch"),
    ],
)
def test_groups_give_the_role_on_any_replica(company, provider, user, status, words):
    first, second = company(), company()
    back = provider.authorize(begin(first), user)
    second.cookies = first.cookies
    answer = second.get(back)
    assert answer.status_code == status and words in answer.text
    assert second.get("/").status_code == (200 if status == 200 else 401)


def test_a_mailed_address_leads_to_its_call_and_groups_reach_the_rules(
    company, provider, tmp_path, folder
):
    policy = tmp_path / "policy.toml"
    policy.write_text('extends = "desktop"\n[rules.finance]\napprovers = ["group:finance"]')
    with start(folder, "--policy", policy) as server:
        held = server.call("delete_file", path=str(folder / "a.txt"))
        kari = company()
        assert f"/console/company?call={held.id}" in kari.get(f"/calls/{held.id}").text
        landed = kari.get(provider.authorize(begin(kari, f"/company?call={held.id}"), "1"))
        assert landed.url == f"{ADDRESS}/calls/{held.id}"
        kari.press("Approve")
        eventually(lambda: not (folder / "a.txt").exists())


def test_an_answer_is_good_only_for_the_sign_in_that_asked(company, provider):
    def changed(url, **values):
        return f"{url.partition('?')[0]}?{urlencode(dict(parse_qsl(urlsplit(url).query)) | values)}"

    kari, other = company(), company()
    back = provider.authorize(begin(kari), "1")
    assert other.get(back).status_code == 403
    begin(other)
    assert "another tab" in other.get(back).text
    wrong_nonce = provider.authorize(changed(begin(other), nonce="another"), "1")
    assert "another sign-in" in other.get(wrong_nonce).text
    wrong_code = changed(provider.authorize(begin(other), "1"), code="made-up")
    assert "did not confirm" in other.get(wrong_code).text
    assert other.get("/").status_code == 401
    assert kari.get(back).status_code == 200


def test_the_verifier_that_is_sent_fits_the_challenge(company, provider, monkeypatch):
    sent, serve = {}, provider._app

    def listen(environ, start_response):
        if environ["PATH_INFO"].endswith("/token"):
            body = Request(environ).get_data()
            sent.update(parse_qsl(body.decode()))
            environ["wsgi.input"] = io.BytesIO(body)
        return serve(environ, start_response)

    monkeypatch.setattr(provider, "_app", listen)
    kari = company()
    asked = dict(parse_qsl(urlsplit(url := begin(kari)).query))
    assert kari.get(provider.authorize(url, "1")).status_code == 200
    digest = hashlib.sha256(sent["code_verifier"].encode()).digest()
    assert base64.urlsafe_b64encode(digest).decode() == asked["code_challenge"] + "="
    assert asked["code_challenge_method"] == "S256" and sent["code_verifier"] not in url


def test_a_provider_that_is_down_is_named(company, provider, monkeypatch):
    monkeypatch.setattr(provider, "down", True)
    answer = company().get("/company")
    assert answer.status_code == 503 and "cannot be reached" in answer.text


def test_half_a_set_up_is_refused_at_start(state):
    assert "CLIENT_SECRET" not in os.environ
    with pytest.raises(SetupError, match=r"team\.oidc"):
        mounted(state, SETTINGS)
    with pytest.raises(SetupError, match="CLIENT_SECRET"):
        mounted(state, SETTINGS, oidc=Oidc(issuer="http://127.0.0.1:9"))
    with pytest.raises(ValueError, match="approver_groups"):
        Console(client_id="console")
