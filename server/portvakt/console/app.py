"""The console as an ASGI application."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from portvakt.console import activity, entrance, inbox, overview, passes, undoing
from portvakt.console.screen import Screen
from portvakt.console.shield import Shield
from portvakt.console.site import Site
from portvakt.state import State
from portvakt.store.database import StoreError
from portvakt_policies.errors import DeniedError, InvalidError, PortvaktError, SetupError
from portvakt_policies.sections.console import Console
from portvakt_policies.sections.team import Oidc

_STATUSES = ((StoreError, 503), (DeniedError, 403), (InvalidError, 400))


def build_app(
    state: State,
    settings: Console,
    *,
    base_url: str,
    hosts: Collection[str] = (),
    oidc: Oidc | None = None,
    screen: Screen | None = None,
) -> Starlette:
    """Mount it at the path of `base_url`, its public address. `hosts` are further Host values.

    With a `screen` it is this machine's own console, and otherwise the team's.
    """
    address = checked_address(base_url)
    site = Site(state, settings, address, screen)
    if screen is None:
        state.database.write(lambda it: passes.note_team_address(it, address))
    app = Starlette(
        routes=[
            *entrance.ROUTES,
            *_company_routes(site, oidc),
            *inbox.ROUTES,
            *activity.ROUTES,
            *undoing.ROUTES,
            *overview.ROUTES,
            Mount("/static", StaticFiles(packages=[("portvakt.console", "static")])),
        ],
        middleware=[Middleware(Shield, address, hosts)],
        exception_handlers={HTTPException: _explain, PortvaktError: _explain},
    )
    app.state.site = site
    return app


def _company_routes(site: Site, oidc: Oidc | None) -> list[Route]:
    if not site.settings.client_id:
        return []
    if oidc is None:
        raise SetupError("console.client_id needs a provider. Name its issuer under [team.oidc].")
    from portvakt.console.company import Company  # Slow to import, and a desktop has no use for it.

    return Company(site, site.settings.client_id, oidc).routes


def checked_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.netloc or parts.query or parts.fragment:
        raise SetupError(f"{url!r} is no console address. Write it like https://HOST/console.")
    return url.rstrip("/")


def _explain(request: Request, error: Exception) -> Response:
    site: Site = request.app.state.site
    visit = getattr(request.state, "visit", None)
    if isinstance(error, HTTPException):
        if error.status_code == 401:
            return entrance.ask_to_sign_in(request)
        status, message = error.status_code, error.detail
    else:
        status = next((code for kind, code in _STATUSES if isinstance(error, kind)), 409)
        # Such errors name paths and back ends, which are not for strangers.
        message = str(error) if visit else "The console is not available just now. Try again."
    quoted = getattr(error, "quoted", "") if visit else ""
    return site.render("problem", status, visit=visit, message=message, quoted=quoted)
