"""Resources, prompts and completion, as unlisted tools, so that they take the path of a call."""

from typing import Any

from portvakt.middleware.tag import Relayed
from portvakt.protocol.upstream.facts import Surveyor, is_on_the_network
from portvakt.protocol.upstream.link import Link
from portvakt.protocol.upstream.relay import Relay
from portvakt.protocol.upstream.tools import Forwarded, checked_block, meta_of
from portvakt.protocol.upstream.upstream import MAX_ITEMS, Upstream
from portvakt_policies.errors import InvalidError
from portvakt_policies.sections.labels import Label
from portvakt_policies.vocabulary import Effect, Json, Trust
from portvakt_tools.contract import Context, Plan

LISTS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
_PARAMETERS: dict[str, dict[str, type]] = {
    **{method: {} for method in LISTS},
    "resources/read": {"uri": str},
    "resources/subscribe": {"uri": str},
    "resources/unsubscribe": {"uri": str},
    "prompts/get": {"name": str},
    "completion/complete": {"ref": dict, "argument": dict},
}
_OPTIONAL = ("cursor", "arguments", "context")
_LOOKS = Label(effect=Effect.READ)
_STAYS_THERE = Label(effect=Effect.READ, unsent=("uri", "cursor", "ref.uri", "argument.value"))
_READS = Label(effect=Effect.READ, unsent=("name",))


class Catalogue:
    """The resources that an upstream has told of."""

    def __init__(self) -> None:
        self.uris: set[str] = set()
        self.templates: set[str] = set()

    def note(self, items: list[Json]) -> None:
        for key, known in (("uri", self.uris), ("uriTemplate", self.templates)):
            if len(known) < 10 * MAX_ITEMS:
                known.update(it[key] for it in items if isinstance(it.get(key), str))

    def nearness(self, uri: str) -> int:
        """Higher for the upstream that is more surely meant, and 0 if it has no claim."""
        if uri in self.uris or uri in self.templates:
            return len(uri) + 1
        starts = (template.partition("{")[0] for template in self.templates)
        return max((len(start) for start in starts if uri.startswith(start)), default=0)


def tool_name(upstream: Upstream, method: str) -> str:
    return method if upstream.target.alone else f"{upstream.target.name}/{method}"


def tools_of(upstream: Upstream, surveyor: Surveyor, catalogue: Catalogue) -> list[Forwarded]:
    return [_Method(upstream, surveyor, catalogue, method) for method in _PARAMETERS]


class _Method(Forwarded):
    listed = False
    description = ""
    effect = Effect.READ

    def __init__(
        self, upstream: Upstream, surveyor: Surveyor, catalogue: Catalogue, method: str
    ) -> None:
        super().__init__(upstream, tool_name(upstream, method), reads=True)
        self._surveyor, self._catalogue, self._method = surveyor, catalogue, method
        # Hosts list and complete by themselves. That must not taint every session from its start.
        self.trust = Trust.OPEN if method in ("resources/read", "prompts/get") else Trust.SHARED

    @property
    def schema(self) -> Json:
        return {}

    def parse(self, values: Json) -> tuple[Json, Json]:
        required = _PARAMETERS[self._method]
        for name, kind in required.items():
            if not isinstance(values.get(name), kind):
                raise InvalidError(f"{name}: this is required by {self._method}.")
        known = {name: it for name, it in values.items() if name in required or name in _OPTIONAL}
        return known, known

    async def plan(self, arguments: Json, context: Context) -> Plan[Json]:
        uri = arguments.get("uri")
        if self._method == "prompts/get":
            label = _READS
        elif uri is None or uri in self._catalogue.uris or not is_on_the_network(uri):
            label = _STAYS_THERE
        else:
            label = _LOOKS  # The model may have made this address up, to have it visited.
        facts = self._surveyor.facts(label, arguments, frozenset())
        summary = f"Ask the server {self.upstream.target.name} for {self._method}"
        return Plan(facts, arguments, summary, self.upstream.target.identity)

    async def forward(self, link: Link, arguments: Json, relay: Relay) -> Relayed:
        upstream, method = self.upstream, self._method
        key = LISTS.get(method)
        reply: Json = {}
        if method == "resources/subscribe":
            await upstream.subscribe(link, arguments["uri"])
        elif method == "resources/unsubscribe":
            await upstream.unsubscribe(link, arguments["uri"])
        elif key is not None and not upstream.target.alone:
            reply = {key: await upstream.gather(link, method, key)}
        else:
            reply = await link.request(method, arguments, relay, upstream.target.settings.timeout)
        result = Relayed(meta=meta_of(reply), fence_at=_nowhere, for_people=True)
        if key is not None:
            self._catalogue.note(items := _objects(reply.get(key)))
            cursor = reply.get("nextCursor")
            result.data = {key: items} | ({"nextCursor": cursor} if cursor else {})
        elif method == "resources/read":
            contents = _objects(reply.get("contents"))
            result.blocks = [{"type": "resource", "resource": it} for it in contents]
            result.data = {}
        elif method == "prompts/get":
            messages = _objects(reply.get("messages"))
            result.blocks = [checked_block(it.get("content")) for it in messages]
            result.data = {"roles": [it.get("role") for it in messages]}
            result.data["description"] = reply.get("description")
        else:
            result.data = {"completion": reply["completion"]} if "completion" in reply else {}
        return result


def _nowhere(location: object) -> bool:
    return False


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
