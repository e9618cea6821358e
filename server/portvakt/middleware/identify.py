"""Who is calling. Read from the store on every call, so that revocation and freezes are instant."""

import time

from portvakt.middleware.call import Call
from portvakt.sessions import session as sessions
from portvakt.sessions.session import Session
from portvakt_policies.errors import DeniedError
from portvakt_policies.policy import Policy

_FRESH_SECONDS = 0.05


async def identify(call: Call) -> None:
    caller = call.request.caller
    session: Session | None
    if caller.seen is not None and time.monotonic() - caller.seen[1] < _FRESH_SECONDS:
        session = caller.seen[0]
    else:
        session = await call.ledger.read(lambda transaction: sessions.find(transaction, caller))
    if session is None:
        if caller.kind == "token":
            raise DeniedError("This token is not known. Ask for a new one.", rule="session")
        session = await call.ledger.commit(lambda transaction: sessions.begin(transaction, caller))
    call.session = session
    check_standing(session, call.configuration.policy)


def ending_of(session: Session, policy: Policy) -> str | None:
    too_old = session.kind == "token" and session.age > policy.sessions.max_ttl
    return session.ending or ("expired" if too_old else None)


def check_standing(session: Session, policy: Policy) -> None:
    if ending := ending_of(session, policy):
        raise DeniedError(f"This session is {ending}. Ask for a new token.", rule="session")
    if session.frozen is not None:
        raise DeniedError(
            f"This agent is frozen. {session.frozen} Stop, and tell the user: "
            "an operator can resume it with `portvakt unfreeze`.",
            rule="freeze",
        )
