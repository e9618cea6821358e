"""What all pages share: the signed-in visit, its form, and rendering."""

import hmac
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import jinja2
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from portvakt.console import passes, wording
from portvakt.console.passes import Kind, Person
from portvakt.console.screen import Screen
from portvakt.console.tally import Tally
from portvakt.console.verifier import Verifier
from portvakt.inert import inert_line
from portvakt.state import State
from portvakt_policies.sections.console import Console

COOKIE = "portvakt_console"
MAX_FORM_BYTES = 256 * 1024


def derived(secret: str, purpose: str) -> str:
    return hmac.digest(secret.encode(), purpose.encode(), "sha256").hex()


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


class Site:
    def __init__(self, state: State, settings: Console, address: str, screen: Screen | None):
        self.state, self.settings, self.address, self.screen = state, settings, address, screen
        self.verifier, self.tally = Verifier(state), Tally()
        self._prefix = urlsplit(address).path
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("portvakt.console"),
            autoescape=True,
            finalize=wording.shown,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.globals.update(url=self.url, words=wording, local=screen is not None)

    def url(self, path: str, **query: object) -> str:
        given = urlencode({name: it for name, it in query.items() if it not in (None, "")})
        return f"{self._prefix}{path}{'?' if given else ''}{given}"

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        page = self._templates.get_template(f"{template}.html")
        return HTMLResponse(page.render({"visit": None} | values), status)

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.url(path, **query), 303)

    def set_cookie(self, response: Response, name: str, value: str, seconds: float | None) -> None:
        """With no `seconds` it ends with the browser, and with 0 at once."""
        response.set_cookie(
            name,
            value,
            max_age=None if seconds is None else int(seconds),
            path=self._prefix or "/",
            secure=self.address.startswith("https:"),
            httponly=True,
            samesite="lax",
        )

    def signed_in(self, request: Request) -> "Visit | None":
        secret = request.cookies.get(COOKIE, "")
        found = self.state.read(lambda it: passes.find(it, secret, self.address, Kind.SIGN_IN))
        return Visit(self, request, found.person, secret) if found else None


@dataclass
class Visit:
    site: Site
    request: Request
    person: Person
    secret: str = field(repr=False)
    form: dict[str, str] = field(default_factory=dict)

    @property
    def state(self) -> State:
        return self.site.state

    @property
    def csrf(self) -> str:
        return derived(self.secret, "csrf")

    @property
    def id(self) -> str:
        """The call, grant or session that the path names."""
        return inert_line(self.request.path_params["id"][:64])

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()[:200]

    def number(self, name: str) -> int | None:
        text = self.query(name)
        return min(int(text), 2**31 - 1) if text.isascii() and text.isdigit() else None

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        return self.site.render(template, status, visit=self, **values)


Handler = Callable[[Visit], Response] | Callable[[Visit], Awaitable[Response]]


def page(path: str, handler: Handler) -> Route:
    """For anyone who is signed in."""
    return _route(path, handler, "GET", for_viewers=True)


def button(path: str, handler: Handler, *, for_viewers: bool = False) -> Route:
    """For approvers, from one of our own forms."""
    return _route(path, handler, "POST", for_viewers)


def _route(path: str, handler: Callable[[Visit], Any], method: str, for_viewers: bool) -> Route:
    async def endpoint(request: Request) -> Any:
        site: Site = request.app.state.site
        visit = request.state.visit = await run_in_threadpool(site.signed_in, request)
        if visit is None:
            raise HTTPException(401)
        if method == "POST":
            visit.form = await _form(request)
            if not same(visit.form.get("csrf", ""), visit.csrf):
                raise HTTPException(403, "That page was out of date. Go back, reload and retry.")
        if not (for_viewers or visit.person.may_act):
            raise HTTPException(403, "You are signed in as a viewer. This takes an approver.")
        if inspect.iscoroutinefunction(handler):
            return await handler(visit)
        return await run_in_threadpool(handler, visit)

    return Route(path, endpoint, methods=[method])


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_FORM_BYTES:
            raise HTTPException(413, "That is too much text. Go back and shorten it.")
    return dict(parse_qsl(body.decode(errors="replace")))
