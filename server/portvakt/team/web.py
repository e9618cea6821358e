"""What every HTTP endpoint needs."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope

from portvakt_policies.errors import PortvaktError
from portvakt_policies.sections.team import Team

Headers = dict[str, str]
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
VOUCHED = "portvakt.vouched"
"""Set in a request's scope once its credentials are found good."""


class Refusal(PortvaktError):
    """A request turned away with an HTTP status."""

    def __init__(
        self, status: int, rule: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message, rule=rule)
        self.status, self.headers = status, dict(headers or {})

    def response(self) -> JSONResponse:
        body = {"error": self.rule, "error_description": str(self)}
        return JSONResponse(body, self.status, self.headers | {"cache-control": "no-store"})


def headers_of(scope: Scope) -> Headers:
    """A repeated header is joined (RFC 9110, 5.3), so it matches nothing that must be single."""
    headers: Headers = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def bearer(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def read_body(headers: Mapping[str, str], receive: Receive, settings: Team) -> bytes:
    most, size, chunks = settings.max_body_bytes, 0, []
    with suppress(TimeoutError):
        async with asyncio.timeout(settings.read_timeout):
            while max(size, int(headers.get("content-length") or 0)) <= most:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                chunks.append(message.get("body", b""))
                size += len(chunks[-1])
                if size <= most and not message.get("more_body"):
                    return b"".join(chunks)
        raise Refusal(413, "too_large", f"The request is over {most} bytes. Send less at a time.")
    why = f"The request did not arrive within {settings.read_timeout:g} seconds. Send it again."
    raise Refusal(408, "too_slow", why, {"connection": "close"})
