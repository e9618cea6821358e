"""The address guard, with a stub resolver. No test here can open a connection."""

import socket
from ipaddress import ip_address

import pytest
from pydantic import ValidationError

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from portvakt_policies.sections.web import Web
from portvakt_policies.vocabulary import Effect
from portvakt_tools.contract import Context
from portvakt_tools.web import build, urls
from portvakt_tools.web.addresses import AddressGuard, is_public
from portvakt_tools.web.tool import FetchUrl
from tests.web.calling import OneSecret, call, supplies


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network in these tests")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr("anyio.connect_tcp", refuse)
    yield
    assert not attempts


def answering(*addresses):
    async def resolve(host):
        return addresses

    return resolve


async def plan(url, **settings):
    (tool,) = build(supplies(web=settings))
    return await tool.plan(tool.parse({"url": url})[0], Context("call"))


@pytest.mark.parametrize(
    ("given", "normal"),
    [
        (" HTTPS://Site.Test.:443#part", "https://site.test/"),
        ("http://site.test:8080/a/%2E%2e/b c?q=å", "http://site.test:8080/b%20c?q=%C3%A5"),
        ("https://blåbær.test/", "https://xn--blbr-roah.test/"),
        ("https://site.test#@other.test/", "https://site.test/"),
        ("http://[0:0::1]:81", "http://[::1]:81/"),
    ],
)
async def test_a_plan_holds_the_normal_url_and_looks_nothing_up(given, normal):
    facts = (await plan(given, private_hosts=["::1"])).facts
    assert (facts.effect, facts.urls) == (Effect.FETCH, (normal,))
    assert str(urls.parse(normal)) == normal


@pytest.mark.parametrize(
    "url",
    [
        *("", "site.test", "file:///notes.txt", "ftp://site.test/", "http://", "http:///a"),
        *("http://ann:pw@site.test/", "http://site.test\\@other.test/", "http://a\\.site.test/"),
        *("http://site.test/\r\nX: y", "http://site.test:0/", "http://site.test:99999/"),
        *("http://127.1/", "http://2130706433/", "http://0x7f.0.0.1/", "http://0177.0.0.1/"),
        *("http://[::1%25lo]/", "http://a..test/", "http://%6cocal/", "http://site.test/\ud800"),
        "http://site.test/" + "å" * 1400,
    ],
    ids=lambda url: ascii(url[:40]),
)
async def test_unclear_urls_are_invalid(url):
    with pytest.raises(InvalidError):
        await plan(url)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.1.", "[::1]", "[::ffff:127.0.0.1]"])
async def test_a_literal_private_address_is_refused_in_the_plan(host):
    with pytest.raises(DeniedError, match="private_hosts"):
        await plan(f"http://{host}/")


def test_only_global_unicast_addresses_are_public():
    private = """0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.0.1 172.16.0.1 192.0.0.100
        192.168.0.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 fc00::1
        fe80::1 fec0::1 ff0e::1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1"""
    assert [text for text in private.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in ("11.0.0.1", "2a00::1", "64:ff9b::11.0.0.1"))


@pytest.mark.parametrize("addresses", [["127.0.0.1"], ["127.0.0.2", "::1"]])
async def test_a_name_with_any_address_that_is_not_allowed_is_not_contacted(addresses):
    tool = FetchUrl(Web(private_hosts=["127.0.0.2"]), OneSecret(), answering(*addresses))
    with pytest.raises(FailedError, match="not on the public internet"):
        await call(tool, url="http://site.test/")


async def test_an_unknown_name_is_a_failure():
    with pytest.raises(FailedError, match="not found"):
        await call(FetchUrl(Web(), OneSecret(), answering()), url="http://site.test/")


@pytest.mark.parametrize(
    ("entry", "url", "address", "permitted"),
    [
        ("Wiki.Test", "http://wiki.test:81", "10.0.0.1", True),
        ("wiki.test", "http://a.wiki.test", "10.0.0.1", False),
        ("wiki.test", "http://wiki.test", "169.254.0.1", False),
        ("wiki.test:81", "http://wiki.test:82", "10.0.0.1", False),
        ("10.0.0.0/24", "http://any.test", "10.0.0.9", True),
        ("10.0.0.0/24", "http://any.test", "10.0.1.9", False),
        ("[::1]:81", "http://[::1]:81", "::1", True),
    ],
)
def test_the_operator_opens_only_what_is_named(entry, url, address, permitted):
    guard = AddressGuard([entry], answering())
    assert guard.permits(urls.parse(url), ip_address(address)) is permitted


@pytest.mark.parametrize("entry", ["http://wiki.test/", "*", "", "10.0.0.1/8", "a.test:0"])
def test_a_malformed_private_host_is_explained(entry):
    with pytest.raises(ValidationError, match="write it like"):
        Web(private_hosts=[entry])
