"""The admin API and the metrics, for an application's back end and for monitoring."""

import json
import re
from datetime import datetime
from functools import partial

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from portvakt.actions.action import MovedOnError
from portvakt.audit.record import Record, new_call_id
from portvakt.runtime import Runtime
from portvakt.sessions import session as sessions
from portvakt.sessions.session import Caller
from portvakt.store.database import Transaction
from portvakt.team import credentials, openapi
from portvakt.team.credentials import Credential
from portvakt.team.metrics import Metrics
from portvakt.team.operations import OPERATIONS, PREFIX, Asked, Operation
from portvakt.team.shares import Share, Shares
from portvakt.team.web import VOUCHED, Refusal, bearer, headers_of, read_body
from portvakt_policies.errors import DeniedError, InvalidError
from portvakt_policies.vocabulary import Json

# The empty group stands in for the id of a path that has none.
_ROUTES = [
    (re.compile(PREFIX + it.path.replace("{id}", r"(\w{1,64})") + "()"), it) for it in OPERATIONS
]


class Admin:
    def __init__(self, runtime: Runtime, metrics: Metrics) -> None:
        self._runtime, self._metrics = runtime, metrics
        self._shares = Shares()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        settings = self._runtime.configuration.policy.team
        credential = await self._identify(scope)
        scope[VOUCHED] = by = f"api:{credential.name}"
        share = self._shares.of(by, settings)
        try:
            with share.admitted(settings):
                response = await self._answer(Request(scope, receive), credential)
        except Refusal as refusal:
            if refusal.status in (403, 429):
                await self._record(share, "", refusal, {"by": by})
            raise
        response.headers["cache-control"] = "no-store"
        await response(scope, receive, send)

    async def _identify(self, scope: Scope) -> Credential:
        secret, ledger = bearer(headers_of(scope)), self._runtime.ledger
        if secret and (credential := await ledger.read(lambda it: credentials.find(it, secret))):
            return credential
        why = "Send a credential from `portvakt admin add`. An agent's token never works here."
        refusal = Refusal(401, "invalid_token", why, {"www-authenticate": 'Bearer realm="admin"'})
        caller = Caller.with_token(secret)
        if secret and (session := await ledger.read(lambda it: sessions.find(it, caller))):
            share = self._shares.of(session.id, self._runtime.configuration.policy.team)
            await self._record(share, session.agent, refusal, {"session": session.id})
        raise refusal

    async def _record(self, share: Share, agent: str, refusal: Refusal, body: Json) -> None:
        if (note := share.note_refusal()) is not None:
            body = body | note | {"message": str(refusal)}
            rule = f"http:{refusal.rule}"
            entry = Record(new_call_id(), "admin", agent, "admin.refuse", rule, "denied", body, ())
            await self._runtime.ledger.commit(lambda it: it.records.append(entry))

    async def _answer(self, request: Request, credential: Credential) -> Response:
        path = request.scope["path"]
        if path == "/metrics":
            _require(credential, "metrics")
            return Response(await self._metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
        if path == f"{PREFIX}/openapi.json":
            return JSONResponse(openapi.description())
        matching = {it.method: (it, hit[1]) for url, it in _ROUTES if (hit := url.fullmatch(path))}
        if not matching:
            raise Refusal(404, "not_found", f"No such path. {PREFIX}/openapi.json lists them.")
        if request.method not in matching:
            allowed = ", ".join(matching)
            raise Refusal(405, "wrong_method", f"Use {allowed} here.", {"allow": allowed})
        operation, path_id = matching[request.method]
        _require(credential, operation.scope)
        given = await self._given(request, operation)
        policy, ledger = self._runtime.configuration.policy, self._runtime.ledger

        def work(transaction: Transaction) -> BaseModel:
            asked = Asked(transaction, policy, f"api:{credential.name}", path_id)
            return operation.gives.model_validate(operation.work(asked, given))

        reads = operation.method == "GET"
        run = partial(ledger.read, slow=True) if reads else partial(ledger.commit, sync=True)
        try:
            result = await run(work)
        except InvalidError as error:
            raise Refusal(400, "invalid_request", str(error)) from None
        except DeniedError as error:
            raise Refusal(403, "may_not_decide", str(error)) from None
        except MovedOnError as error:
            raise Refusal(409, "moved_on", str(error)) from None
        # A file's name can hold bytes that are not text, and pydantic would refuse them.
        body = json.dumps(result.model_dump(), default=datetime.isoformat)
        return Response(body, operation.status, media_type="application/json")

    async def _given(self, request: Request, operation: Operation) -> BaseModel:
        try:
            if operation.method != "POST":
                return operation.takes.model_validate(dict(request.query_params))
            settings = self._runtime.configuration.policy.team
            body = await read_body(request.headers, request.receive, settings)
            return operation.takes.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))[:100] or 'body'}: {fault['msg'][:200]}."
                for fault in error.errors()[:5]
            )
            raise Refusal(400, "invalid_request", " ".join(faults)) from None


def _require(credential: Credential, scope: str) -> None:
    if scope not in credential.scopes:
        why = f"This needs a credential made with `--scope {scope}`."
        challenge = f'Bearer realm="admin", error="insufficient_scope", scope="{scope}"'
        raise Refusal(403, "insufficient_scope", why, {"www-authenticate": challenge})
