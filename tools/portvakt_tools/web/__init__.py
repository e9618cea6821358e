"""Reading the web."""

from portvakt_tools.contract import AnyTool, Supplies
from portvakt_tools.web.tool import FetchUrl


def build(supplies: Supplies) -> list[AnyTool]:
    return [FetchUrl(supplies.policy.web, supplies.masks)]
