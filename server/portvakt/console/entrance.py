"""Signing in by a link, and signing out."""

import re

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from portvakt.console import passes
from portvakt.console.passes import Kind
from portvakt.console.site import COOKIE, Site, Visit, button

_SPENT = "That link has been used, has expired or was withdrawn."


def ask_to_sign_in(request: Request, problem: str = "", status: int = 401) -> Response:
    site: Site = request.app.state.site
    company = bool(site.settings.client_id)
    call = re.search(r"/calls/([0-9a-f]{1,64})$", request.url.path)
    return site.render(
        "sign_in", status, problem=problem, company=company, call=call[1] if call else None
    )


def welcome(site: Site, secret: str, path: str = "/") -> Response:
    response = site.redirect(path)
    site.set_cookie(response, COOKIE, secret, None if site.screen else site.settings.sign_in_lasts)
    return response


def enter(request: Request) -> Response:
    site: Site = request.app.state.site
    state, given = site.state, request.query_params.get("token", "")
    # Looked up first, so that a stranger cannot keep the store's one writer busy.
    found = state.read(
        lambda it: passes.find(it, given, site.address, Kind.ONE_TIME, Kind.PERSONAL)
    )
    if found is not None and request.method == "GET":
        # A one-time link leaves no record, so the owner gets in to see that the log is damaged.
        commit = state.database.write if found.kind is Kind.ONE_TIME else state.change
        lasts = site.settings.sign_in_lasts
        if secret := commit(lambda it: passes.redeem(it, given, site.address, lasts)):
            return welcome(site, secret)
    return site.redirect("/") if site.signed_in(request) else ask_to_sign_in(request, _SPENT)


def leave(visit: Visit) -> Response:
    visit.state.database.write(lambda transaction: passes.end(transaction, visit.secret))
    response = visit.site.redirect("/")
    visit.site.set_cookie(response, COOKIE, "", 0)
    return response


ROUTES = [Route("/enter", enter), button("/leave", leave, for_viewers=True)]
