"""The web application: Host and Origin are checked first, and then the path chooses."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from portvakt.runtime import Runtime
from portvakt.store.database import StoreError
from portvakt.team.door import Door
from portvakt.team.metrics import Metrics
from portvakt.team.web import LOOPBACK_NAMES, VOUCHED, Headers, Refusal, headers_of
from portvakt_policies.errors import UnavailableError
from portvakt_policies.sections.team import Team

logger = logging.getLogger(__name__)

METADATA = "/.well-known/oauth-protected-resource"
_PROBES = ("/healthz", "/readyz")
_READY_SECONDS = 2
_Page = Callable[[Headers], Awaitable[Response]]


class Front:
    def __init__(
        self,
        runtime: Runtime,
        own_url: str,
        door: Door,
        metrics: Metrics,
        mounts: Mapping[str, ASGIApp],
    ) -> None:
        self.stopping = False
        self._runtime, self._door, self._metrics, self._mounts = runtime, door, metrics, mounts
        self._scheme, _, authority = own_url.partition("://")
        self._own_name = _name_in(authority)
        self._pages: dict[str, _Page] = {
            "/healthz": self._health,
            "/readyz": self._readiness,
            METADATA: self._metadata,
            f"{METADATA}/mcp": self._metadata,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 0
        path, headers = scope["path"], headers_of(scope)
        settings = self._runtime.configuration.policy.team
        area = "/" + path.lstrip("/").partition("/")[0]
        shared: list[tuple[bytes, bytes]] = []

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *shared]
            await send(message)

        try:
            self._check_host(headers, path, settings)
            if self._is_cross_site(headers, area, settings):
                shared += _cors(headers)
            if shared and scope["method"] == "OPTIONS":
                await Response(status_code=204)(scope, receive, answer)
            elif path in ("/mcp", "/mcp/"):
                await self._door(scope, receive, answer, headers)
            elif area in self._mounts:
                await self._mounts[area](scope, receive, answer)
            elif path in self._pages and scope["method"] in ("GET", "HEAD"):
                await (await self._pages[path](headers))(scope, receive, answer)
            else:
                raise Refusal(404, "not_found", "There is nothing here. MCP is served at /mcp.")
        except Refusal as refusal:
            if refusal.rule in ("no_token", "invalid_token", "insufficient_scope"):
                refusal.headers.setdefault("www-authenticate", self._challenge(refusal, headers))
            await refusal.response()(scope, receive, answer)
        except (StoreError, UnavailableError) as error:
            if status:
                raise
            # The store's own words name files and hosts, and this caller may be anyone.
            why = "The database cannot be used just now. Try again shortly."
            why = why if isinstance(error, StoreError) else str(error)
            refusal_now = Refusal(503, "unavailable", why, {"retry-after": "2"})
            await refusal_now.response()(scope, receive, answer)
        except ClientDisconnect:
            pass
        finally:
            # Never the rest of the path or the query: a sign-in link has its secret there.
            known = area in self._mounts or area in ("/mcp", "/.well-known", *_PROBES)
            area, seconds = area if known else "other", time.perf_counter() - started
            self._metrics.count_request(area, status, seconds)
            if settings.log_requests:
                fields = {"method": scope["method"], "path": area, "status": status}
                fields |= {"ms": round(seconds * 1000, 2), "caller": scope.get(VOUCHED)}
                logger.info("request", extra={"fields": fields})

    def _check_host(self, headers: Headers, path: str, settings: Team) -> None:
        """A page can point a name of its own at this address (DNS rebinding)."""
        name = _name_in(headers.get("host", ""))
        if name in LOOPBACK_NAMES or name == self._own_name:
            return
        named = (_name_in(urlsplit(settings.public_url or "").netloc), *settings.hosts)
        if name and name in map(str.lower, named):
            return
        if path in _PROBES:
            with suppress(ValueError):
                ip_address(name.strip("[]"))  # An orchestrator probes each replica by number.
                return
        why = "This server does not answer to that Host. Set team.public_url, or add team.hosts."
        raise Refusal(421, "wrong_host", why)

    def _is_cross_site(self, headers: Headers, area: str, settings: Team) -> bool:
        origin = headers.get("origin")
        if origin is None or origin == settings.public_url:
            return False
        if origin.lower() == f"{self._scheme}://{headers.get('host', '').lower()}":
            return False
        if origin in settings.origins and area in ("/mcp", "/.well-known"):
            return True
        why = "Pages from that Origin may not call this server. team.origins lists those that may."
        raise Refusal(403, "wrong_origin", why)

    def _base_url(self, headers: Headers) -> str:
        public = self._runtime.configuration.policy.team.public_url
        return public or f"{self._scheme}://{headers['host']}"

    def _challenge(self, refusal: Refusal, headers: Headers) -> str:
        """RFC 6750, section 3, with RFC 9728's pointer to the metadata."""
        parts = {"resource_metadata": f"{self._base_url(headers)}{METADATA}/mcp"}
        if refusal.rule != "no_token":
            parts = {"error": refusal.rule, "error_description": str(refusal)} | parts
        if (oidc := self._runtime.configuration.policy.team.oidc) and oidc.scopes:
            parts["scope"] = " ".join(oidc.scopes)
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in parts.items())

    async def _metadata(self, headers: Headers) -> Response:
        document = {
            "resource": f"{self._base_url(headers)}/mcp",
            "resource_name": "Portvakt",
            "bearer_methods_supported": ["header"],
        }
        if oidc := self._runtime.configuration.policy.team.oidc:
            document["authorization_servers"] = [oidc.issuer]
            if oidc.scopes:
                document["scopes_supported"] = list(oidc.scopes)
        return JSONResponse(document)

    async def _health(self, _: Headers) -> Response:
        return JSONResponse({"status": "alive"})

    async def _readiness(self, _: Headers) -> Response:
        if self.stopping:
            return JSONResponse({"status": "stopping"}, 503)
        try:
            async with asyncio.timeout(_READY_SECONDS):
                await self._runtime.ledger.read(lambda it: it.row("SELECT 1 FROM freezes LIMIT 1"))
        except (StoreError, TimeoutError):
            return JSONResponse({"status": "no database"}, 503)
        return JSONResponse({"status": "ready"})


def _name_in(authority: str) -> str:
    name, colon, port = authority.lower().rpartition(":")
    return name if colon and port.isascii() and port.isdigit() else authority.lower()


def _cors(headers: Headers) -> list[tuple[bytes, bytes]]:
    allowed = {
        "access-control-allow-origin": headers["origin"],
        "access-control-allow-methods": "GET, POST, DELETE",
        "access-control-allow-headers": headers.get("access-control-request-headers", ""),
        "access-control-expose-headers": "mcp-session-id, www-authenticate, retry-after",
        "vary": "origin",
    }
    return [(name.encode(), value.encode("latin-1")) for name, value in allowed.items() if value]
