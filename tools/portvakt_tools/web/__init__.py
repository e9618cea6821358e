"""Reading the web."""

from portvakt_tools.contract import AnyTool, Supplies
from portvakt_tools.web.tool import FetchUrl

DOCUMENTATION_HOSTS = (
    "docs.python.org",
    "peps.python.org",
    "developer.mozilla.org",
    "doc.rust-lang.org",
    "www.typescriptlang.org",
    "docs.djangoproject.com",
    "www.rfc-editor.org",
)
"""Exact names of sites where strangers can neither host pages nor read the request log.

Whoever can do either could receive data in a URL. That rules out code forges, package indexes
and shared documentation hosts, and sites that fetch on request, such as pkg.go.dev.
"""


def build(supplies: Supplies) -> list[AnyTool]:
    return [FetchUrl(supplies.policy.web, supplies.masks)]
