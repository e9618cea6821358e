"""What every request passes first: the Host and Origin checks, and the browser's orders."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    # With `no-referrer`, browsers would hide the Origin of our own forms.
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Shield:
    def __init__(self, app: ASGIApp, base_url: str, hosts: Collection[str]) -> None:
        self._app = app
        address = urlsplit(base_url)
        self._default_port = _DEFAULT_PORTS[address.scheme]
        self._hosts = {self._plain(host) for host in (address.netloc, *hosts)}
        self._origins = {f"{address.scheme}://{host}" for host in self._hosts}

    def _plain(self, host: str) -> str:
        return host.lower().removesuffix(self._default_port)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_shielded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            origin = headers.get("origin")
            if self._plain(headers.get("host", "")) not in self._hosts:
                app = PlainTextResponse("The console is not served under this host name.", 400)
            elif origin is not None and origin not in self._origins:
                app = PlainTextResponse("The console answers only its own pages.", 403)
        await app(scope, receive, send_shielded)
