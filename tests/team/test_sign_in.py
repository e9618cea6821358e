"""JWTs from a company's provider."""

import asyncio
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from portvakt.sessions import session as sessions
from portvakt.sessions import tokens
from portvakt.state import State
from portvakt.team import oidc
from portvakt_policies.errors import UnavailableError
from tests.support.http import MODERN, OLDER, Client
from tests.support.oidc import OidcProvider
from tests.support.server import eventually
from tests.team.servers import HTTP, WHY, post, recorded, start

PUBLIC = "https://portvakt.example.com"
AUDIENCE = f"{PUBLIC}/mcp"


@pytest.fixture(scope="module")
def provider():
    with OidcProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def server(tmp_path_factory, provider):
    settings = {
        "issuer": provider.issuer,
        "scopes": ["mcp"],
        "agent_claim": "realm.roles",
        "agents": {"finance": "billing", "staff": "support"},
        "user_claim": "email",
        "customer_claim": "https://shop.example/customer",
    }
    policy = {"team": {"public_url": PUBLIC, "oidc": settings}}
    with start(tmp_path_factory.mktemp("sign-in"), policy) as server:
        yield server


def sign_in(provider, sub, roles=("staff",), customer=1, audience=AUDIENCE, **more):
    claims = {"realm": {"roles": roles}, "email": f"{sub}@example.com", "scope": "openid mcp"}
    claims["https://shop.example/customer"] = customer
    return provider.jwt(sub, audience, **{k: v for k, v in (claims | more).items() if v})


def last_call(server, token):
    with Client(server.url, token) as client:
        client.call("get_customer_profile")
    return recorded(server)[0]


@pytest.mark.parametrize("revision", [OLDER, MODERN])
def test_claims_choose_the_agent_the_user_and_the_customer(server, provider, revision):
    with Client(server.url, sign_in(provider, "kari", ["staff", "finance"], 2), revision) as client:
        assert "process_refund" in client.tools()
        assert client.call("get_customer_profile").outcome == "done"
    row = recorded(server)[0]
    assert (row["agent"], row["user"], row["customer"]) == ("billing", "kari@example.com", "2")


def test_a_session_is_one_subject_as_one_agent_for_one_customer(server, provider):
    same = [sign_in(provider, "ola", extra=number) for number in (1, 2)]
    others = [
        sign_in(provider, "ola", customer=2),
        sign_in(provider, "ola", ["finance"]),
        sign_in(provider, "per", email="ola@example.com"),
    ]
    ids = [last_call(server, token)["session"] for token in same + others]
    assert ids[0] == ids[1] and len(set(ids)) == 4


def test_the_metadata_names_the_provider_and_our_own_tokens_still_work(server, provider):
    metadata = HTTP.get(f"{server.url}/.well-known/oauth-protected-resource").json()
    assert (metadata["resource"], metadata["scopes_supported"]) == (AUDIENCE, ["mcp"])
    assert metadata["authorization_servers"] == [provider.issuer]
    assert post(server, server.token("support")).status_code == 200


@pytest.mark.filterwarnings("ignore:Passing a key")
def test_only_the_provider_s_own_word_for_this_server_counts(server, provider):
    good = sign_in(provider, "kari")
    parts = jwt.decode_complete(good, options={"verify_signature": False})
    claims, key = parts["payload"], {"kid": parts["header"].get("kid", "")}
    header, _, signature = good.split(".")
    changed = jwt.utils.base64url_encode(json.dumps(claims | {"sub": "boss"}).encode()).decode()
    published = HTTP.get(f"{provider.issuer}/jwks").text
    with OidcProvider() as another:
        foreign = sign_in(another, "kari")
    for bad in (
        sign_in(provider, "kari", audience="https://another.example/mcp"),
        sign_in(provider, "kari", nbf=int(time.time()) + 600),
        foreign,
        f"{header}.{changed}.{signature}",
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, json.loads(published)["keys"][0]["n"], "HS256", key),
        jwt.encode(claims, rsa.generate_private_key(65537, 2048), "RS256", key),
        good[:-20],
        "not a token",
    ):
        response = post(server, bad)
        assert (response.status_code, response.json()["error"]) == (401, "invalid_token")
    assert post(server, good).status_code == 200


@pytest.mark.parametrize(
    "claims",
    [
        {"roles": ["guest"]},
        {"roles": ["admin"]},
        {"scope": "openid"},
        {"customer": [1, 2]},
        {"email": None},
    ],
    ids=str,
)
def test_a_genuine_token_that_does_not_suffice_gets_403_and_a_record(server, provider, claims):
    response = post(server, sign_in(provider, "nils", **claims))
    assert response.status_code == 403
    assert 'error="insufficient_scope"' in response.headers["www-authenticate"]
    assert 'scope="mcp"' in response.headers["www-authenticate"]
    row = recorded(server)[0]
    assert (row["user"][:4], row["outcome"]) == ("nils", "denied")


def test_after_revocation_only_a_later_token_goes_on_and_the_taint_stays(server, provider):
    old = sign_in(provider, "liv", ["finance"])
    session = last_call(server, old)["session"]
    with State(server.env) as state:
        state.change(lambda it: sessions.taint(it, session, "a web page"))
        state.change(lambda it: tokens.revoke(it, session, by="test"))
    assert post(server, old).status_code == 401
    time.sleep(1)
    with Client(server.url, sign_in(provider, "liv", ["finance"])) as client:
        order = client.call("get_order_history").data["orders"][0]["id"]
        assert client.call("process_refund", order_id=order, amount=1, **WHY).outcome == "pending"
        assert recorded(server)[0]["session"] == session
        assert post(server, old).status_code == 401
        assert client.call("get_customer_profile").outcome == "done"


def test_a_token_stops_at_its_expiry_and_an_outage_stops_only_what_cannot_be_checked(tmp_path):
    with OidcProvider() as provider:
        settings = {"issuer": provider.issuer, "audience": "portvakt"}
        with start(tmp_path, {"team": {"oidc": settings}}) as server:
            provider.rotate(lifetime=3)
            token = provider.jwt("kari", "portvakt", agent="support")
            assert post(server, token).status_code == 200
            provider.rotate()
            rotated = provider.jwt("kari", "portvakt", agent="support")
            provider.down = True
            assert post(server, rotated).status_code == 503
            assert post(server, server.token("support")).status_code == 200
            eventually(lambda: post(server, token).status_code == 401 or time.sleep(0.2))
            assert recorded(server)[0]["user"] == "kari"
            provider.down = False
            eventually(lambda: post(server, rotated).status_code == 200 or time.sleep(0.2))
            assert token not in server.log()


@pytest.mark.anyio
async def test_keys_are_fetched_once_rotated_on_need_and_not_at_a_stranger_s_bidding():
    with OidcProvider() as provider:
        ours = oidc.Provider(provider.issuer)
        old = provider.jwt("kari", "us")
        await asyncio.gather(*(ours.verify(old, "us") for _ in range(20)))
        assert provider.key_fetches == 1
        with pytest.raises(oidc.BadTokenError, match="audience"):
            await ours.verify(old, "them")
        provider.rotate()
        assert (await ours.verify(provider.jwt("ola", "us"), "us"))["sub"] == "ola"
        for _ in range(50):
            with pytest.raises(oidc.BadTokenError, match="not signed"):
                await ours.verify(old, "us")
        assert provider.key_fetches <= 5


@pytest.mark.anyio
async def test_known_keys_outlast_a_hanging_provider_but_not_for_ever(monkeypatch):
    with OidcProvider() as provider:
        ours, token = oidc.Provider(provider.issuer), provider.jwt("kari", "us")
        await ours.verify(token, "us")
        provider.answering.clear()
        monkeypatch.setattr(oidc, "FRESH_SECONDS", 0)
        monkeypatch.setattr(oidc, "FETCH_SECONDS", 0.3)
        assert (await ours.verify(token, "us"))["sub"] == "kari"
        monkeypatch.setattr(oidc, "USABLE_SECONDS", 0)
        for _ in range(100):
            with pytest.raises(UnavailableError):
                await ours.verify(token, "us")


@pytest.mark.anyio
async def test_a_withdrawn_key_is_noticed_without_being_asked(monkeypatch):
    with OidcProvider() as provider:
        ours, token = oidc.Provider(provider.issuer), provider.jwt("kari", "us")
        await ours.verify(token, "us")
        provider.rotate()
        monkeypatch.setattr(oidc, "FRESH_SECONDS", 0)
        with pytest.raises(oidc.BadTokenError):
            for _ in range(200):
                await ours.verify(token, "us")
                await asyncio.sleep(0.05)


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore")
async def test_other_kinds_of_key_work_but_not_weak_ones_or_endless_tokens(monkeypatch):
    """The provider above signs only with RS256, so these documents are made by hand."""
    issuer = "https://id.example.com"
    keys = {
        "ES256": ec.generate_private_key(ec.SECP256R1()),
        "EdDSA": ed25519.Ed25519PrivateKey.generate(),
        "PS256": rsa.generate_private_key(65537, 2048),
        "RS256": rsa.generate_private_key(65537, 1024),
    }
    published = [
        jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True)
        for name, key in keys.items()
    ]

    async def document(client, url):
        return {"issuer": issuer, "jwks_uri": issuer, "keys": [{"kty": "new"}, 3, *published]}

    monkeypatch.setattr(oidc, "_document", document)
    ours = oidc.Provider(issuer)
    claims = {"iss": issuer, "aud": ["them", "us"], "sub": "kari", "exp": time.time() + 60}
    for name in ("ES256", "EdDSA", "PS256"):
        assert await ours.verify(jwt.encode(claims, keys[name], name), "us") == claims
    lacking = [{k: v for k, v in claims.items() if k != name} for name in claims]
    malformed = [claims | {"exp": it} for it in ("never", float("inf"), float("nan"), None)]
    signed = [jwt.encode(it, keys["ES256"], "ES256") for it in lacking + malformed]
    for token in (jwt.encode(claims, keys["RS256"], "RS256"), *signed):
        with pytest.raises(oidc.BadTokenError):
            await ours.verify(token, "us")
