"""Requests to one origin, at addresses that have been checked."""

import ssl
from dataclasses import dataclass
from functools import cache

import httpx2

from portvakt_policies.errors import FailedError, InvalidError
from portvakt_tools.web.urls import Url

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_ERROR_BYTES = 20_000
_SECONDS_BEFORE_NEXT_ADDRESS = 4
_ACCEPT = "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5"


@dataclass(frozen=True, slots=True)
class Answer:
    url: Url
    status: int
    media_type: str
    charset: str | None
    body: bytes
    cut: bool
    location: str | None

    def destination(self) -> Url | None:
        if self.location is None:
            return None
        try:
            return self.url.join(self.location)
        except InvalidError:
            raise FailedError(
                "The page redirects to an address that cannot be fetched. Try another source.",
                quoted=self.location[:500],
            ) from None


@cache
def system_trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Connection:
    """A bare transport has no cookies, proxies, .netrc or redirects of its own.

    Its pool knows hosts by address alone, so one is never shared between origins.
    """

    def __init__(self, addresses: list[str], user_agent: str, trust: ssl.SSLContext | None) -> None:
        self._addresses = list(addresses)
        self._headers = {"User-Agent": user_agent, "Accept": _ACCEPT, "Accept-Encoding": "gzip"}
        # Loading the system's certificates is slow, and plain HTTP has no use for them.
        self._transport = httpx2.AsyncHTTPTransport(
            verify=trust or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def get(self, url: Url, max_bytes: int) -> Answer:
        try:
            response = await self._send(url)
            try:
                return await _read(url, response, max_bytes)
            finally:
                await response.aclose()
        except (httpx2.HTTPError, OSError) as error:
            raise FailedError(
                "The connection failed, or the answer was damaged. Try later, or another source.",
                quoted=str(error)[:500] or type(error).__name__,
            ) from None

    async def _send(self, url: Url) -> httpx2.Response:
        while True:
            address, *others = self._addresses
            request = httpx2.Request(
                "GET",
                httpx2.URL(
                    scheme=url.scheme, host=address, port=url.port, raw_path=url.target.encode()
                ),
                headers={"Host": url.authority, **self._headers},
                extensions={
                    "sni_hostname": url.host,  # The certificate is checked against this too.
                    "timeout": {"connect": _SECONDS_BEFORE_NEXT_ADDRESS if others else None},
                },
            )
            try:
                return await self._transport.handle_async_request(request)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if not others:
                    raise
                self._addresses = others


async def _read(url: Url, response: httpx2.Response, max_bytes: int) -> Answer:
    headers = response.headers
    location = headers.get("location") if response.status_code in _REDIRECTS else None
    if not response.is_success:
        max_bytes = min(max_bytes, _ERROR_BYTES)
    # Layers multiply: the outer one can unpack for minutes while the inner one yields nothing.
    if "," in headers.get("content-encoding", ""):
        raise FailedError("The answer is compressed several times over. Try another source.")
    body = bytearray()
    if location is None:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > max_bytes:
                break
    return Answer(
        url,
        response.status_code,
        headers.get("content-type", "").partition(";")[0].strip().lower(),
        response.charset_encoding,
        bytes(body[:max_bytes]),
        len(body) > max_bytes,
        location,
    )
