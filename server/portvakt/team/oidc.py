"""An OpenID Connect provider: its discovery document, its keys, and the JWTs that it signs."""

import asyncio
import logging
import math
import ssl
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

import httpx2
import jwt
from pydantic_core import from_json

from portvakt.team.shares import Bucket
from portvakt_policies.errors import DeniedError, SetupError, UnavailableError
from portvakt_policies.sections.team import private_url
from portvakt_policies.vocabulary import Json

logger = logging.getLogger(__name__)

FRESH_SECONDS = 300
USABLE_SECONDS = 3600
"""How long keys outlast an outage. A withdrawn key must not stay good for ever."""
FETCH_SECONDS = 3
RETRY_SECONDS = 2
SKEW_SECONDS = 10
_MAX_DOCUMENT = 1 << 20
_MAX_REMEMBERED = 4096
# No HMAC, whose secret would be the published key, and no `none` (RFC 8725, 3.1).
_ALGORITHMS = ("EdDSA", *(f"{kind}S{size}" for kind in "RPE" for size in (256, 384, 512)))


class BadTokenError(DeniedError):
    """The provider did not sign this JWT for this audience, or it is not in force."""


class ExpiredTokenError(BadTokenError):
    def __init__(self, claims: Json) -> None:
        super().__init__("The token has expired. Sign in again.")
        self.claims = claims
        """Genuine in every other way."""


class Provider:
    """Keep one for each issuer. It raises UnavailableError, within seconds, if it cannot tell."""

    def __init__(self, issuer: str, ca_file: str | None = None) -> None:
        self.issuer, self.ca_file = issuer, ca_file
        self._metadata: Json = {}
        self._keys: list[Json] = []
        self._fetched = self._failed = -math.inf
        self._fetching: asyncio.Task[None] | None = None
        # Anyone can send a key id that we lack, and must not set us on the provider with it.
        self._searches = Bucket(3, seconds=30)
        self._genuine: dict[tuple[str, str], Json] = {}

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError:
            raise SetupError(f"{self.ca_file} is no readable certificate. Correct it.") from None

    def client(self) -> httpx2.AsyncClient:
        """For the provider's other endpoints. Use it in an `async with`."""
        by_proxy = self.issuer.startswith("https:")  # Plain HTTP must stay on this machine.
        return httpx2.AsyncClient(verify=self._trust, timeout=FETCH_SECONDS, trust_env=by_proxy)

    async def metadata(self) -> Json:
        await self._keep_current()
        return self._metadata

    async def verify(self, token: str, audience: str) -> Json:
        """The claims, once signature, issuer, audience and times are checked."""
        if (token, audience) in self._genuine:
            await self._keep_current()
        if (claims := self._genuine.get((token, audience))) is None:
            claims = await self._check(token, audience)
            if len(self._genuine) >= _MAX_REMEMBERED:
                del self._genuine[next(iter(self._genuine))]
            self._genuine[token, audience] = claims
        if claims["exp"] <= time.time():
            raise ExpiredTokenError(claims)
        return claims

    async def _check(self, token: str, audience: str) -> Json:
        try:
            unchecked = jwt.decode_complete(token, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            raise BadTokenError("The token is neither one of ours nor a JWT.") from None
        header = unchecked["header"]
        if unchecked["payload"].get("iss") != self.issuer:
            raise BadTokenError("The token is from another issuer.")
        if header.get("alg") not in _ALGORITHMS:
            raise BadTokenError("The token must be signed with RSA, ECDSA or EdDSA.")
        await self._keep_current()
        claims = self._decode(token, header, audience)
        if claims is None and (self._fetching or self._searches.take()):
            await self._refresh()
            claims = self._decode(token, header, audience)
        if claims is None:
            raise BadTokenError("The token is not signed by any of the provider's keys.")
        times = [claims.get(name, 0) for name in ("exp", "iat", "nbf")]
        if not claims["sub"] or not all(
            type(it) in (int, float) and abs(it) < 1e12 for it in times
        ):
            raise BadTokenError("The token needs a subject, and numbers for its times.")
        if (early := max(times[1:]) - time.time()) > SKEW_SECONDS:
            raise BadTokenError("The token is not in force yet. Check the clocks.")
        # Were it used before its own date, it would pass for one issued after a revocation.
        await asyncio.sleep(max(early, 0))
        return claims

    def _decode(self, token: str, header: Json, audience: str) -> Json | None:
        algorithm = header["alg"]
        for key in self._keys:
            if (
                header.get("kid") not in (None, key.get("kid"))
                or key.get("use", "sig") != "sig"
                or key.get("alg", algorithm) != algorithm
            ):
                continue
            try:
                return jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    [algorithm],
                    audience=audience,
                    options={
                        "require": ["exp", "sub"],
                        "verify_exp": False,
                        "verify_iat": False,
                        "verify_nbf": False,
                        "enforce_minimum_key_length": True,
                    },
                )
            except jwt.InvalidSignatureError:
                continue
            except jwt.InvalidAudienceError:
                raise BadTokenError("The token is meant for another audience.") from None
            except jwt.MissingRequiredClaimError as error:
                raise BadTokenError(f"The token lacks the claim {error.claim}.") from None
            except jwt.InvalidTokenError:
                raise BadTokenError("The token's claims are malformed.") from None
            except (jwt.PyJWTError, ValueError, TypeError):
                continue  # A key of another kind, or a weak or broken one.
        return None

    async def _keep_current(self) -> None:
        age = time.monotonic() - self._fetched
        if age > USABLE_SECONDS:
            await self._refresh()
        elif age > FRESH_SECONDS:
            self._begin_fetch()

    def _begin_fetch(self) -> None:
        if self._fetching is None and time.monotonic() - self._failed > RETRY_SECONDS:
            self._fetching = asyncio.create_task(self._fetch())

    async def _refresh(self) -> None:
        self._begin_fetch()
        if self._fetching is not None:
            await asyncio.shield(self._fetching)
        if self._failed > self._fetched:
            raise UnavailableError("The sign-in provider cannot be reached. Try again shortly.")

    async def _fetch(self) -> None:
        discovery = f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"
        try:
            async with asyncio.timeout(FETCH_SECONDS), self.client() as client:
                metadata = await _document(client, discovery)
                if (named := metadata["issuer"]) != self.issuer:
                    raise ValueError(f"it calls itself {named!r}, so set the issuer to that")
                listed = await _document(client, private_url(metadata["jwks_uri"]))
            keys = [key for key in listed["keys"] if isinstance(key, dict)]
        except Exception as error:
            if self._failed <= self._fetched:
                logger.error("Cannot get the keys of %s: %r", self.issuer, error)
            self._failed = time.monotonic()
        else:
            if keys != self._keys:
                self._genuine.clear()
            self._metadata, self._keys, self._fetched = metadata, keys, time.monotonic()
        finally:
            self._fetching = None


async def _document(client: httpx2.AsyncClient, url: str) -> Any:
    body = b""
    async with client.stream("GET", url) as response:
        async for chunk in response.raise_for_status().aiter_bytes():
            if len(body := body + chunk) > _MAX_DOCUMENT:
                raise ValueError(f"{url} is over 1 MiB")
    return from_json(body)


def claim_values(claims: Json, name: str) -> tuple[str, ...]:
    """A claim's texts and whole numbers. `a.b` reaches inside `a`, if no claim has that name."""
    value: Any = claims.get(name)
    if value is None:
        with suppress(KeyError, TypeError):
            inner: Any = claims
            for part in name.split("."):
                inner = inner[part]
            value = inner
    values = value if isinstance(value, list) else [value]
    return tuple(str(it) for it in values if type(it) in (str, int) and str(it).strip())
