"""From a bearer token to a session. Nothing else in a request says who is calling."""

import time
from typing import TYPE_CHECKING, NamedTuple

from portvakt.middleware.identify import ending_of
from portvakt.runtime import Runtime
from portvakt.sessions import session as sessions
from portvakt.sessions.session import Caller, Session, key_of
from portvakt.sessions.tokens import TOKEN_PREFIX
from portvakt.team.web import Refusal
from portvakt_policies.sections.team import Oidc
from portvakt_policies.vocabulary import Json

if TYPE_CHECKING:
    from portvakt.team.oidc import Provider


class Identity(NamedTuple):
    caller: Caller
    session: Session
    refusal: Refusal | None
    """Why this caller, though known, may not come in."""


def _invalid(why: str) -> Refusal:
    return Refusal(401, "invalid_token", why)


def _insufficient(why: str) -> Refusal:
    return Refusal(403, "insufficient_scope", why)


class Callers:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._provider: Provider | None = None

    async def identify(self, token: str) -> Identity:
        """Raises a Refusal if there is no telling who it is."""
        if not token:
            why = "Send a token as `Authorization: Bearer TOKEN`. `portvakt token issue` makes one."
            raise Refusal(401, "no_token", why)
        oidc = self._runtime.configuration.policy.team.oidc
        if oidc is not None and not token.startswith(TOKEN_PREFIX):
            return await self._by_jwt(token, oidc)
        caller = Caller.with_token(token)
        session = await self._runtime.ledger.read(lambda it: sessions.find(it, caller))
        if session is None:
            raise _invalid("This token is not known. Ask for a new one.")
        return self._judged(caller, session, None)

    def _judged(self, caller: Caller, session: Session, refusal: Refusal | None) -> Identity:
        policy = self._runtime.configuration.policy
        if ending := ending_of(session, policy):
            refusal = _invalid(f"This session is {ending}. Ask for a new token.")
        elif refusal is None and session.agent not in policy.agents:
            refusal = _insufficient("The token is for no agent that this server's policy has.")
        seen = (session, time.monotonic())
        caller = Caller(caller.key, caller.kind, caller.agent, caller.user, caller.customer, seen)
        return Identity(caller, session, refusal)

    async def _by_jwt(self, token: str, settings: Oidc) -> Identity:
        from portvakt.team import oidc

        policy, ledger = self._runtime.configuration.policy, self._runtime.ledger
        provider, refusal = self._provider, None
        wanted = (settings.issuer, settings.ca_file)
        if provider is None or (provider.issuer, provider.ca_file) != wanted:
            provider = self._provider = oidc.Provider(*wanted)
        try:
            claims = await provider.verify(
                token, settings.audience or f"{policy.team.public_url}/mcp"
            )
        except oidc.ExpiredTokenError as error:
            claims, refusal = error.claims, _invalid(str(error))
        except oidc.BadTokenError as error:
            raise _invalid(str(error)) from None
        issued = claims.get("iat", 0)
        if issued and time.time() - issued > policy.sessions.max_ttl:
            refusal = _invalid("The token is older than this server allows. Sign in again.")
        caller, lack = _caller_of(claims, settings)
        refusal = refusal or lack
        session = await ledger.read(lambda it: sessions.find(it, caller))
        if refusal is not None or caller.agent not in policy.agents:
            agent = caller.agent if caller.agent in policy.agents else ""
            session = session or Session("", "jwt", agent, caller.user, caller.customer)
        elif session is None or (
            (session.ending or session.user != caller.user) and not _predates(issued, session)
        ):
            session = await ledger.commit(lambda it: sessions.sign_in(it, caller, issued))
        if _predates(issued, session):
            refusal = _invalid("This session was revoked after the token's issue. Sign in again.")
        return self._judged(caller, session, refusal)


def _predates(issued: float, session: Session) -> bool:
    return session.ended is not None and issued <= session.ended


def _caller_of(claims: Json, settings: Oidc) -> tuple[Caller, Refusal | None]:
    from portvakt.team.oidc import claim_values

    offered = claim_values(claims, settings.agent_claim)
    if settings.agents:
        agents = tuple(agent for value, agent in settings.agents.items() if value in offered)[:1]
    else:
        agents = offered
    agents = agents or (settings.default_agent or "",)
    users = claim_values(claims, settings.user_claim)
    customers = claim_values(claims, settings.customer_claim) if settings.customer_claim else ()
    scopes = " ".join(claim_values(claims, "scope") + claim_values(claims, "scp")).split()
    refusal = None
    if not set(settings.scopes) <= set(scopes):
        refusal = _insufficient(f"The token needs these scopes: {' '.join(settings.scopes)}.")
    elif len(agents) > 1 or len(customers) > 1:
        refusal = _insufficient("The token names several agents or customers. It may name one.")
    elif len(users) != 1:
        # With no user, nothing would stop that person from approving their own calls.
        refusal = _insufficient("The token must name one user, in team.oidc.user_claim.")
    customer = customers[0].strip() if customers else None
    key = key_of("jwt", settings.issuer, claims["sub"], agents[0], customer)
    return Caller(key, "jwt", agents[0], (*users, claims["sub"])[0], customer), refusal
