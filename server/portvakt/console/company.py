"""Signing in at the company's provider: OpenID Connect's code flow, with PKCE (RFC 7636).

State, nonce and verifier all derive from one secret in the browser's cookie. So any replica can
finish what another began, and a stranger's visit stores nothing.
"""

import base64
import hashlib
import logging
import re
import secrets
from urllib.parse import quote_plus, urlencode

import httpx2
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from portvakt.console import passes
from portvakt.console.entrance import ask_to_sign_in, welcome
from portvakt.console.passes import Person, Role
from portvakt.console.site import Site, derived, same
from portvakt.team.oidc import Provider, claim_values
from portvakt_policies.errors import DeniedError, InvalidError, SetupError, UnavailableError
from portvakt_policies.sections.team import Oidc, private_url
from portvakt_policies.vocabulary import Json

logger = logging.getLogger(__name__)

_COOKIE = "portvakt_signing_in"
_SECONDS = 600
_CALL = re.compile(r"[0-9a-f]{1,64}")
_UNUSABLE = "The sign-in provider gave no usable answer. Try again, or tell whoever runs Portvakt."


class Company:
    def __init__(self, site: Site, client_id: str, oidc: Oidc) -> None:
        self._site, self._client_id, self._user_claim = site, client_id, oidc.user_claim
        self._provider = Provider(oidc.issuer, oidc.ca_file)
        self._way_back = f"{site.address}/company/back"
        variable = site.settings.client_secret_variable
        self._client_secret = site.state.environment.get(variable) if variable else None
        if variable and not self._client_secret:
            raise SetupError(f"Set {variable} to the secret of the console's OIDC client.")
        self.routes = [Route("/company", self._begin), Route("/company/back", self._finish)]

    async def _endpoint(self, name: str) -> str:
        try:
            return private_url(str((await self._provider.metadata()).get(name)))
        except ValueError as error:
            logger.error("The provider's %s %s.", name, error)
            raise UnavailableError(_UNUSABLE) from None

    async def _begin(self, request: Request) -> Response:
        try:
            endpoint = await self._endpoint("authorization_endpoint")
        except UnavailableError as error:
            return ask_to_sign_in(request, str(error), 503)
        secret = secrets.token_urlsafe(32)
        challenge = hashlib.sha256(derived(secret, "verifier").encode()).digest()
        query = {
            "response_type": "code",
            "client_id": self._client_id,
            "redirect_uri": self._way_back,
            "scope": " ".join(dict.fromkeys(("openid", *self._site.settings.scopes))),
            "state": derived(secret, "state"),
            "nonce": derived(secret, "nonce"),
            "code_challenge": base64.urlsafe_b64encode(challenge).rstrip(b"=").decode(),
            "code_challenge_method": "S256",
        }
        joint = "&" if "?" in endpoint else "?"
        response = RedirectResponse(f"{endpoint}{joint}{urlencode(query)}", 303)
        call = _CALL.fullmatch(request.query_params.get("call", ""))
        self._site.set_cookie(response, _COOKIE, f"{secret}.{call[0] if call else ''}", _SECONDS)
        return response

    async def _finish(self, request: Request) -> Response:
        site = self._site
        secret, _, call = request.cookies.get(_COOKIE, "").partition(".")
        try:
            person = self._person(await self._claims(request, secret))
        except (DeniedError, InvalidError, UnavailableError) as error:
            status = 503 if isinstance(error, UnavailableError) else 403
            response = ask_to_sign_in(request, str(error), status)
        else:
            lasts = site.settings.sign_in_lasts
            signed_in = await run_in_threadpool(
                site.state.change,
                lambda it: passes.sign_in(it, site.address, person, lasts, "company account"),
            )
            response = welcome(site, signed_in, f"/calls/{call}" if _CALL.fullmatch(call) else "/")
        site.set_cookie(response, _COOKIE, "", 0)
        return response

    async def _claims(self, request: Request, secret: str) -> Json:
        if not secret or not same(request.query_params.get("state", ""), derived(secret, "state")):
            raise DeniedError("That sign-in took too long, or began in another tab. Try again.")
        if not (code := request.query_params.get("code")):
            raise DeniedError("The provider did not sign you in. Try again.")
        token = await self._redeem(code, derived(secret, "verifier"))
        claims = await self._provider.verify(token, self._client_id)
        # OpenID Connect Core 1.0, 3.1.3.7.
        for_us = claims.get("azp", self._client_id) == self._client_id
        if not for_us or claims.get("nonce") != derived(secret, "nonce"):
            raise DeniedError("The provider's answer belongs to another sign-in. Try again.")
        return claims

    async def _redeem(self, code: str, verifier: str) -> str:
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self._way_back,
            "code_verifier": verifier,
        }
        metadata = await self._provider.metadata()
        methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        auth = httpx2.Auth()
        if self._client_secret is None:
            form["client_id"] = self._client_id
        elif "client_secret_basic" in methods:
            # RFC 6749, 2.3.1.
            auth = httpx2.BasicAuth(quote_plus(self._client_id), quote_plus(self._client_secret))
        else:
            form |= {"client_id": self._client_id, "client_secret": self._client_secret}
        endpoint = await self._endpoint("token_endpoint")
        try:
            async with self._provider.client() as client:
                response = await client.post(endpoint, data=form, auth=auth)
            answer = dict(response.json())
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            logger.error("Cannot reach the provider's token endpoint: %r", error)
            raise UnavailableError(_UNUSABLE) from None
        if not isinstance(token := answer.get("id_token"), str):
            logger.warning("The provider gave no ID token: %.100r", answer.get("error"))
            raise DeniedError("The provider did not confirm that sign-in. Try again.")
        return token

    def _person(self, claims: Json) -> Person:
        settings = self._site.settings
        names = claim_values(claims, self._user_claim)
        unproven = self._user_claim == "email" and claims.get("email_verified") in (False, "false")
        if len(names) != 1 or unproven:
            raise DeniedError(f"The provider did not vouch for your {self._user_claim}.")
        groups = claim_values(claims, settings.groups_claim)
        for role, allowed in (
            (Role.APPROVER, settings.approver_groups),
            (Role.VIEWER, settings.viewer_groups),
        ):
            if set(groups) & set(allowed):
                return Person(names[0], role, groups)
        raise DeniedError(
            "Your account is in no group that may use this console. Ask whoever runs Portvakt."
        )
