"""Web search through your own SearXNG: https://docs.searxng.org/dev/search_api.html"""

import os
from typing import Annotated, Literal

import httpx2
from pydantic import BaseModel, Field, ValidationError

from portvakt import FailedError, Plan, tool

SEARCH_URL = os.environ.get("SEARXNG_URL", "http://localhost:8080").rstrip("/") + "/search"
ADVICE = {
    403: "SearXNG refuses JSON. Its operator has to add json to search.formats in settings.yml.",
    429: "SearXNG is limiting requests. Try again later.",
}


class Hit(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class Answer(BaseModel):
    results: list[Hit]
    unresponsive_engines: list[object] = []


@tool(permission="web.search", effect="fetch", trust="open")
async def search_web(
    query: Annotated[str, Field(min_length=1, max_length=400)],
    time_range: Literal["day", "month", "year"] | None = None,
    limit: Annotated[int, Field(ge=1, le=20)] = 8,
) -> str:
    """Search the web. Gives each hit's title, address and an excerpt."""
    asked = {"q": query, "format": "json"} | ({"time_range": time_range} if time_range else {})
    try:
        # Redirects are not followed: a query that begins with !! redirects to another site.
        async with httpx2.AsyncClient(timeout=20, trust_env=False) as client:
            response = await client.get(SEARCH_URL, params=asked)
    except httpx2.HTTPError:
        raise FailedError(
            "SearXNG cannot be reached. Tell the user to check SEARXNG_URL."
        ) from None
    if (status := response.status_code) != 200:
        advice = ADVICE.get(status, f"SearXNG answered {status}. Try another query.")
        raise FailedError(advice, quoted=response.text[:300])
    try:
        answer = Answer.model_validate_json(response.content)
    except ValidationError:
        raise FailedError("That was no SearXNG. Tell the user to check SEARXNG_URL.") from None
    hits = [hit for hit in answer.results if hit.url][:limit]
    if not hits and answer.unresponsive_engines:
        raise FailedError("The search engines did not answer. Try again later.")
    shown = ("\n".join(filter(None, (hit.title, hit.url, hit.content))) for hit in hits)
    return "\n\n".join(shown) or "Nothing was found."


@search_web.plan
def plan_search() -> Plan:
    return Plan(summary="Search the web", urls=[SEARCH_URL])
