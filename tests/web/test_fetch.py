"""fetch_url against real servers on loopback."""

import gzip
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from portvakt_policies.errors import FailedError, InvalidError
from portvakt_policies.sections.web import Web
from portvakt_tools.web import download
from portvakt_tools.web.recent import Recent
from portvakt_tools.web.tool import FetchUrl
from tests.web.calling import SECRET, OneSecret, call


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.last_headers = self.headers
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(OSError):
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://site.test:{self.server_port}"
        self.pages, self.requests, self.lookups = {}, [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def page(self, body="", path="/", status=200, content_type="text/html", **headers):
        body = body.encode() if isinstance(body, str) else body
        self.pages[path] = (status, {"content_type": content_type, **headers}, body)

    def tool(self, addresses=("127.0.0.1",), **settings):
        async def resolve(host):
            self.lookups.append(host)
            return addresses

        named = [f"site.test:{self.server_port}"]
        return FetchUrl(Web(private_hosts=named, **settings), OneSecret(), resolve)

    async def fetch(self, path="/", tool=None, **arguments):
        return await call(tool or self.tool(), url=self.url + path, **arguments)


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def other():
    with Site() as server:
        yield server


async def test_html_becomes_markdown_with_no_subprocess_or_other_traffic(site, other, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    for name in ("HTTP_PROXY", "ALL_PROXY", "http_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{other.server_port}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    site.page(
        "<title>Guide</title><script src=/s.js>code()</script><form><h1>Blåbær</h1>"
        "<p><a href=next>Next</a></p><pre>if a &lt; b:\n    go()</pre></form></html><p>After"
    )
    result = await site.fetch()
    assert result.text == (
        f"Title: Guide\n\n# Blåbær\n\n[Next]({site.url}/next)\n\n"
        "```\nif a < b:\n    go()\n```\n\nAfter"
    )
    assert (result.source, result.note) == (site.url + "/", "")
    assert (site.requests, other.requests) == (["/robots.txt", "/"], [])


async def test_the_name_is_looked_up_once_and_same_origin_redirects_are_followed(site):
    site.page(status=302, location="/moved", set_cookie="a=b")
    site.page("here", "/moved")
    assert (await site.fetch()).text == "here"
    assert site.lookups == ["site.test"]
    assert site.last_headers["Host"] == f"site.test:{site.server_port}"
    assert "Cookie" not in site.last_headers


async def test_the_next_address_is_tried_when_one_is_down(site):
    site.page("here")
    with Site() as stopped:
        pass
    tool = site.tool(addresses=("127.0.0.2", "127.0.0.1"))
    assert (await site.fetch(tool=tool)).text == "here"
    with pytest.raises(FailedError, match="connection failed"):
        await stopped.fetch()


async def test_a_redirect_to_a_private_address_is_refused(site, other):
    site.page(status=302, location=f"http://127.0.0.1:{other.server_port}/")
    with pytest.raises(FailedError, match="not on the public internet"):
        await site.fetch()
    assert other.requests == []


async def test_a_redirect_to_another_origin_is_handed_back(site, other):
    site.page(status=301, location=other.url + "/words")
    site.page(path="/robots.txt", status=301, location=other.url + "/robots.txt")
    result = await site.fetch()
    assert result.text == other.url + "/words"
    assert "fetch_url" in result.note and "words" not in result.note
    with pytest.raises(FailedError, match="not on the public internet"):
        await call(site.tool(), url=result.text)
    assert other.requests == []


@pytest.mark.parametrize("location", ["/", "file:///notes.txt", "http://[bad"])
async def test_endless_and_unusable_redirects_fail(site, location):
    site.page(status=302, location=location)
    with pytest.raises(FailedError, match="redirects"):
        await site.fetch()


@pytest.mark.parametrize("compressed", [False, True])
async def test_reading_stops_at_the_cap_on_decoded_bytes(site, compressed):
    chunk = gzip.compress("ååå ".encode() * 500_000) if compressed else "ååå ".encode() * 1000
    endless = iter(lambda: chunk, None)
    site.page(endless, content_type="text/plain", content_encoding="gzip" if compressed else "")
    result = await site.fetch(tool=site.tool(max_bytes=1002))
    assert result.text == " ".join(["ååå"] * 143)
    assert "first 1002 bytes" in result.note


async def test_layers_of_compression_are_refused(site):
    site.page(gzip.compress(gzip.compress(b"x")), content_encoding="gzip, gzip")
    with pytest.raises(FailedError, match="several times"):
        await site.fetch()


async def test_dropped_text_is_announced_and_raw_has_it(site):
    html = '<p>Loading</p><div hidden id="S:0"><p>The whole article</p></div>'
    site.page(html)
    result = await site.fetch()
    assert result.text == "Loading"
    assert "left out" in result.note and "raw=true" in result.note
    assert (await site.fetch(raw=True)).text == html


async def test_the_deadline_covers_a_body_that_trickles(site):
    site.page(iter(lambda: threading.Event().wait(0.02) or b"x", None))
    with pytest.raises(FailedError, match=r"timed out after 0\.3 s"):
        await site.fetch(tool=site.tool(timeout="0.3s"))


@pytest.mark.parametrize("status", [429, 500, 503])
async def test_an_unreachable_robots_file_is_no_permission(site, status):
    site.page(path="/robots.txt", status=status)
    with pytest.raises(FailedError, match=f"robots.txt answered with status {status}"):
        await site.fetch()
    assert site.requests == ["/robots.txt"]


async def test_robots_rules_hold_on_every_hop(site):
    site.page("\ufeffUser-agent: portvakt\r\nDisallow: /*/b\r\nAllow: /a/b/open", "/robots.txt")
    site.page(status=302, location="/a/b")
    site.page("closed", "/a/b")
    site.page("open", "/a/b/open")
    tool = site.tool()
    with pytest.raises(FailedError, match="forbids"):
        await site.fetch(tool=tool)
    assert (await site.fetch("/a/b/open", tool)).text == "open"
    assert site.requests == ["/robots.txt", "/", "/a/b/open"]
    assert (await site.fetch(tool=site.tool(obey_robots=False))).text == "closed"


async def test_control_characters_are_dropped(site):
    site.page("<p>be\x08fore\x00 af&#8;ter\x1b</p>")
    assert (await site.fetch()).text == "before after"


@pytest.mark.parametrize(
    ("body", "charset"),
    [
        ("blå €".encode("cp1252"), "; charset=ISO-8859-1"),
        ("<meta charset=iso-8859-15>blå €".encode("iso-8859-15"), ""),
        ("blå €".encode("utf-16"), ""),
        ("blå €".encode("utf-8-sig"), "; charset=latin1"),
        ("blå €".encode(), "; charset=nonsense"),
        ("blå €".encode(), "; charset=hex"),
    ],
)
async def test_charsets(site, body, charset):
    site.page(body, content_type="text/html" + charset)
    assert (await site.fetch()).text == "blå €"


async def test_later_parts_come_from_one_masked_download(site):
    site.page(f"key {SECRET} end", content_type="text/plain")
    tool = site.tool()
    first = await site.fetch(tool=tool, max_length=8)
    rest = await site.fetch(tool=tool, start_index=8)
    assert (first.text + rest.text, first.masked, rest.note) == ("key [masked] end", True, "")
    assert "start_index=8" in first.note
    with pytest.raises(InvalidError, match="16 characters"):
        await site.fetch(tool=tool, start_index=16)
    assert site.requests.count("/") == 1
    site.page("changed")
    assert (await site.fetch(tool=tool)).text == "changed"


def test_the_cache_forgets_the_oldest_when_full():
    recent = Recent(10)
    for key in "abc":
        recent.put(key, key, 4)
    assert [recent.get(key) for key in "abc"] == [None, "b", "c"]


@pytest.mark.parametrize(
    "page", [{"status": 404, "body": "obey me"}, {"content_type": "image/obey me"}]
)
async def test_a_servers_words_are_only_quoted(site, page):
    site.page(**page)
    with pytest.raises(FailedError) as caught:
        await site.fetch()
    assert "obey me" in caught.value.quoted and "obey" not in str(caught.value)


@pytest.mark.parametrize(
    ("html", "note"),
    [
        ("<div>" * 100_000, "deeply nested"),
        ("<p>x" * 310_000, "too large"),
        (f"<p><b class={'a' * 100_000}>" + "<div>x</div>" * 5000, "too intricate"),
        (f"<base href=/{'a' * 100_000}/>" + "<a href=x>y</a>" * 5000, "too intricate"),
        ("<blockquote>" * 60 + "<pre>" + "x\n" * 200_000, "too intricate"),
    ],
    ids=["deep", "long", "copied tags", "long base", "indented lines"],
)
async def test_costly_pages_give_their_text_and_say_what_happened(site, html, note):
    site.page("<p>Start</p>" + html)
    result = await site.fetch(tool=site.tool(timeout=120))
    assert result.text.startswith("Start") and note in result.note


@pytest.mark.parametrize("name", ["site.test", "other.test", "127.0.0.1"])
async def test_tls_verifies_the_name_and_not_the_address(name, tmp_path, monkeypatch, request):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    download.system_trust.cache_clear()
    request.addfinalizer(download.system_trust.cache_clear)
    with Site(tls) as site:
        site.page("safe")
        if name == "site.test":
            assert (await site.fetch()).text == "safe"
        else:
            with pytest.raises(FailedError) as caught:
                await site.fetch()
            assert "mismatch" in caught.value.quoted and site.requests == []


async def test_a_tag_with_endless_attributes_is_refused(site):
    site.page("<p " + " ".join(f"a{number}" for number in range(5000)) + ">text")
    with pytest.raises(FailedError, match="raw=true"):
        await site.fetch()


async def test_a_stray_byte_spoils_only_itself(site):
    site.page("blå – ".encode() + b"\xe5", content_type="text/plain; charset=UTF-8")
    assert (await site.fetch()).text == "blå – \ufffd"
