"""The requests that only upstreams can answer: resources, prompts, completion and logging."""

import asyncio
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel import Server
from mcp_types.methods import serialize_server_result
from pydantic import ValidationError

from portvakt.middleware.call import Reply, Request
from portvakt.protocol.changes import Changes
from portvakt.protocol.host import McpHost, Question, RefusalError, block_for, result_of
from portvakt.protocol.server import FRESH, CallerOf, RequestContext
from portvakt.protocol.upstream.catalogue import LISTS, tool_name
from portvakt.protocol.upstream.mounts import Mounts
from portvakt.protocol.upstream.upstream import Upstream
from portvakt_policies.errors import PortvaktError
from portvakt_policies.vocabulary import Json

_GREETING_SECONDS = 5
_LIST_SECONDS = 10
_MIRRORED = ("resources", "prompts", "completions", "logging")
_CONNECTION_ONLY = ("_meta", "inputResponses", "requestState")


def register(mounts: Mounts, server: Server[Any], changes: Changes, caller_of: CallerOf) -> None:
    handlers = _Handlers(mounts, changes, caller_of)
    for method, handler in {
        **dict.fromkeys(LISTS, handlers.list_),
        "resources/read": handlers.read,
        "resources/subscribe": handlers.subscribe,
        "resources/unsubscribe": handlers.unsubscribe,
        "prompts/get": handlers.prompt,
        "completion/complete": handlers.complete,
        "logging/setLevel": handlers.set_level,
    }.items():
        # The SDK has checked the parameters already, and we pass them on as they came.
        server.add_request_handler(method, types.RequestParams, handler)
    server.add_notification_handler(
        "notifications/roots/list_changed", types.NotificationParams, handlers.roots_changed
    )
    server.middleware.append(handlers.prepare)


class _Handlers:
    def __init__(self, mounts: Mounts, changes: Changes, caller_of: CallerOf) -> None:
        self._mounts, self._changes, self._caller_of = mounts, changes, caller_of
        self._runtime = mounts.runtime
        self._has_met_host = not mounts.one_host

    async def prepare(self, ctx: RequestContext, call_next: CallNext) -> HandlerResult:
        """Give upstreams the time to start, as far as this request needs them."""
        mounts, method, params = self._mounts, ctx.method, ctx.params or {}
        if not self._has_met_host and (alone := mounts.alone) is not None:
            self._has_met_host = method != "initialize"
            alone.meet(self._host(ctx))
        if method == "tools/call":
            if str(params.get("name")) not in self._runtime.configuration.tools:
                await mounts.started()
            return await call_next(ctx)
        if method == "tools/list":
            await mounts.recheck()
            await mounts.started()
        elif method in ("initialize", "server/discover"):
            return await self._as_the_upstream(ctx, await call_next(ctx))
        elif method == "subscriptions/listen":
            await self._watch_for_listener(ctx)
        elif method.startswith(("resources/", "prompts/", "completion/", "logging/")):
            await mounts.started()
        return await call_next(ctx)

    async def _as_the_upstream(self, context: RequestContext, hello: Any) -> HandlerResult:
        """A wrapped server's own capabilities and instructions, if it starts soon enough."""
        greeting: Json = hello
        if (upstream := self._mounts.alone) is None:
            return greeting
        await upstream.started(_GREETING_SECONDS)
        if (link := upstream.link) is not None:
            offered = greeting["capabilities"]
            kept = [it for it in offered if it not in _MIRRORED or link.offers(it)]
            greeting["capabilities"] = {name: offered[name] for name in kept}
        if upstream.instructions:
            told = self._runtime.configuration.masks.mask(upstream.instructions)
            greeting["instructions"] = f"{greeting['instructions']}\n\n{told}"
        return greeting

    def _host(self, context: RequestContext) -> McpHost:
        return McpHost(context, self._caller_of(context))

    def _request(self, host: McpHost, upstream: Upstream, method: str, params: Json) -> Request:
        arguments = {key: it for key, it in params.items() if key not in _CONNECTION_ONLY}
        return Request(host.caller, tool_name(upstream, method), arguments, host.client, host)

    async def _call(
        self, context: RequestContext, upstream: Upstream, method: str, params: Json
    ) -> Reply:
        """For requests that cannot put a question to a host that answers by calling again."""
        host = self._host(context)
        host.may_ask = host.is_live
        reply = await self._runtime.call(self._request(host, upstream, method, params))
        return _unless_refused(reply)

    async def _converse(
        self, context: RequestContext, upstream: Upstream, params: Json
    ) -> Reply | Json:
        """The reply, or a question in wire form."""
        host = self._host(context)
        request = self._request(host, upstream, context.method, params)
        outcome = await self._changes.conversations.call(host, request)
        if isinstance(outcome, Question) or outcome.question is not None:
            return result_of(outcome, context.protocol_version)
        return _unless_refused(outcome)

    def _offering(self, capability: str) -> list[Upstream]:
        return [
            upstream
            for upstream in self._mounts.upstreams.values()
            if upstream.link is not None and upstream.link.offers(capability)
        ]

    async def list_(self, context: RequestContext, _: object) -> Json:
        self._changes.follow(context)
        method, key = context.method, LISTS[context.method]
        if (alone := self._mounts.alone) is not None and alone.link is not None:
            page = await self._call(context, alone, method, dict(context.params or {}))
            return _finished(page, page.data or {}) | {key: _listable(context, page, "")}
        items = []
        for upstream, page in await self._pages(context, method):
            prefix = f"{upstream.target.name}__" if key == "prompts" else ""
            items += _listable(context, page, prefix)
        return {key: items} | FRESH

    async def _pages(self, context: RequestContext, method: str) -> list[tuple[Upstream, Reply]]:
        async def page_of(upstream: Upstream) -> list[tuple[Upstream, Reply]]:
            with suppress(MCPError, TimeoutError):  # It is on record, and the others still count.
                async with asyncio.timeout(_LIST_SECONDS):
                    return [(upstream, await self._call(context, upstream, method, {}))]
            return []

        pages = await asyncio.gather(*map(page_of, self._offering(method.partition("/")[0])))
        return [page for each in pages for page in each]

    async def _owner_of(self, context: RequestContext, uri: str) -> Upstream:
        """Never each in turn: an address can hold data, which is not for every server."""
        if (alone := self._mounts.alone) is not None:
            return alone
        candidates = self._offering("resources")
        catalogues = self._mounts.catalogues
        if len(candidates) > 1:
            if not any(uri in catalogues[it.target.name].uris for it in candidates):
                await self._pages(context, "resources/list")
                await self._pages(context, "resources/templates/list")
            claims = {it: catalogues[it.target.name].nearness(uri) for it in candidates}
            candidates = [it for it, claim in claims.items() if 0 < claim == max(claims.values())]
        if len(candidates) != 1:
            names = " and ".join(it.target.name for it in candidates)
            why = f"Both {names} have that resource." if names else "No server lists that resource."
            raise await self._refusal(context, why)
        return candidates[0]

    async def _prompt_owner(self, context: RequestContext, name: str) -> tuple[Upstream, str]:
        if (alone := self._mounts.alone) is not None:
            return alone, name
        owner, _, own_name = name.partition("__")
        if owner not in self._mounts.upstreams:
            raise await self._refusal(context, "There is no such prompt. List them again.")
        return self._mounts.upstreams[owner], own_name

    async def _refusal(self, context: RequestContext, why: str) -> MCPError:
        request = Request(self._caller_of(context), context.method, context.params, fault=why)
        return RefusalError(await self._runtime.call(request))

    async def read(self, context: RequestContext, _: object) -> Json:
        params = dict(context.params or {})
        reply = await self._converse(context, await self._owner_of(context, params["uri"]), params)
        if isinstance(reply, dict):
            return reply
        return _finished(reply, {"contents": [block["resource"] for block in reply.blocks]})

    async def prompt(self, context: RequestContext, _: object) -> Json:
        params = dict(context.params or {})
        upstream, params["name"] = await self._prompt_owner(context, params["name"])
        reply = await self._converse(context, upstream, params)
        if isinstance(reply, dict):
            return reply
        data = reply.data or {}
        messages = [
            {
                "role": "assistant" if role == "assistant" else "user",
                "content": block_for(context.protocol_version, block),
            }
            for role, block in zip(data["roles"], reply.blocks, strict=True)
        ]
        return _finished(reply, {"description": data["description"], "messages": messages})

    async def complete(self, context: RequestContext, _: object) -> Json:
        params = dict(context.params or {})
        ref = params["ref"] = dict(params["ref"])
        if ref.get("type") == "ref/prompt":
            upstream, ref["name"] = await self._prompt_owner(context, ref["name"])
        else:
            upstream = await self._owner_of(context, ref["uri"])
        reply = await self._call(context, upstream, context.method, params)
        return _finished(reply, {"completion": {"values": []}} | (reply.data or {}))

    async def subscribe(self, context: RequestContext, _: object) -> Json:
        uri = (context.params or {})["uri"]
        await self._call(context, await self._owner_of(context, uri), context.method, {"uri": uri})
        self._changes.watch(context, uri)
        return {}

    async def unsubscribe(self, context: RequestContext, _: object) -> Json:
        uri = (context.params or {})["uri"]
        if self._changes.unwatch(context, uri):
            upstream = await self._owner_of(context, uri)
            await self._call(context, upstream, context.method, {"uri": uri})
        return {}

    async def _watch_for_listener(self, context: RequestContext) -> None:
        try:
            asked = types.SubscriptionsListenRequestParams.model_validate(context.params or {})
        except ValidationError:
            return  # The SDK refuses it next.
        for uri in asked.notifications.resource_subscriptions or ():
            await self._mounts.started()
            upstream = await self._owner_of(context, uri)
            await self._call(context, upstream, "resources/subscribe", {"uri": uri})

    async def set_level(self, context: RequestContext, _: object) -> Json:
        """Where hosts share an upstream, one may not silence it for the others."""
        for upstream in self._offering("logging"):
            if (link := upstream.link) and not link.modern and upstream.host is not None:
                with suppress(MCPError, PortvaktError):
                    level = {"level": (context.params or {})["level"]}
                    await link.request(context.method, level, None, _LIST_SECONDS)
        return {}

    async def roots_changed(self, context: RequestContext, _: object) -> None:
        upstream = self._mounts.alone
        if upstream and upstream.host and upstream.link and not upstream.link.modern:
            await upstream.link.notify(context.method, {})


def _listable(context: RequestContext, page: Reply, prefix: str) -> list[Json]:
    """One malformed entry would spoil the whole list."""
    key, items = LISTS[context.method], []
    for item in (page.data or {}).get(key, ()):
        with suppress(ValidationError):
            serialize_server_result(context.method, "2025-11-25", {key: [item]})
            items.append(item | {"name": prefix + item["name"]})
    return items


def _finished(reply: Reply, result: Json) -> Json:
    return result | {"_meta": reply.to_wire()["_meta"]} | FRESH


def _unless_refused(reply: Reply) -> Reply:
    if reply.is_error:
        raise RefusalError(reply)
    return reply
