"""An upstream's tools, under the contract of all other tools."""

import hashlib
import json
from abc import abstractmethod
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs
from mcp import MCPError
from mcp.shared import inbound
from mcp_types import SERVER_INFO_META_KEY, ContentBlock
from pydantic import TypeAdapter, ValidationError

from portvakt import pins
from portvakt.middleware.tag import Relayed
from portvakt.protocol.host import REFUSAL
from portvakt.protocol.upstream import definitions
from portvakt.protocol.upstream.facts import Surveyor, address_arguments
from portvakt.protocol.upstream.link import Link
from portvakt.protocol.upstream.relay import Relay
from portvakt.protocol.upstream.upstream import Upstream
from portvakt_policies.errors import (
    DeniedError,
    FailedError,
    InvalidError,
    UnavailableError,
    UnknownOutcomeError,
)
from portvakt_policies.shipped_labels import label_for
from portvakt_policies.vocabulary import Effect, Json, Trust
from portvakt_tools.contract import Context, Plan, Result, Tool

_BLOCK: TypeAdapter[Any] = TypeAdapter(ContentBlock)
_LOOKS = (Effect.READ, Effect.FETCH)


class Forwarded(Tool[Json, Json]):
    """Anything that is passed to an upstream."""

    cancellable = True

    def __init__(self, upstream: Upstream, name: str, *, reads: bool) -> None:
        self.upstream, self.name = upstream, name
        self.permission = f"upstream.{upstream.target.name}.{'read' if reads else 'change'}"

    @abstractmethod
    async def forward(self, link: Link, arguments: Json, relay: Relay) -> Relayed: ...

    async def apply(self, plan: Plan[Json], context: Context) -> Result:
        relay, name = Relay(self.upstream, context.host), self.upstream.target.name
        try:
            link = await self.upstream.connected()
            try:
                result = await self.forward(link, plan.work, relay)
            except UnavailableError:
                if not link.ended.is_set():
                    raise
                # Nothing was sent, as when a server has restarted and forgotten our session.
                result = await self.forward(await self.upstream.connected(), plan.work, relay)
        except MCPError as error:
            data = error.error.data
            text = error.message + (f"\n{json.dumps(data, ensure_ascii=False)}" if data else "")
            result = Relayed(
                text, is_error=True, meta={REFUSAL: {"code": error.code, "data": data}}
            )
        except UnknownOutcomeError as error:
            lost = FailedError if plan.facts.effect in _LOOKS else UnknownOutcomeError
            raise lost(f"The server {name} did not answer. {error}") from None
        result.source = self.name
        result.origins, result.findings = plan.facts.paths, relay.suspect
        return result


class WrappedTool(Forwarded):
    def __init__(self, upstream: Upstream, surveyor: Surveyor, given: Json) -> None:
        """Raises ValueError for a definition that cannot be used."""
        target, hints = upstream.target, given.get("annotations")
        self._given, self._surveyor = given, surveyor
        self.own_name: str = given["name"]
        read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        self._label = label_for(
            target.settings, self.own_name, read_only=read_only, guessed=target.recognised
        )
        self.effect, self.trust = self._label.effect, self._label.trust
        reads = self.effect is Effect.READ or (read_only and self.effect is Effect.FETCH)
        super().__init__(upstream, definitions.public_name(target, self.own_name), reads=reads)
        masks = upstream.runtime.configuration.masks
        self.description = masks.mask(str(given.get("description") or ""))
        original = definitions.input_schema(given)
        self._validator = jsonschema_rs.validator_for(original, offline=True)
        self._schema = definitions.convertible(original)
        self._fields = definitions.further_fields(given, definitions.advertised(original))
        self._addresses = frozenset(address_arguments(self._schema))
        self._headers = inbound.x_mcp_header_map(original)
        self._declared = {name.casefold(): name for name in self._schema.get("properties", ())}
        pinned = pins.canonical(given).encode()
        self._precondition = f"{target.identity} {hashlib.sha256(pinned).hexdigest()}"
        # Where a tool takes any names, `reason` could be one that is meant for it.
        takes_any = original.get("additionalProperties", False) is not False
        if takes_any or "patternProperties" in original or "reason" in self._declared:
            self.reason_argument = "portvakt_reason"
        while self.reason_argument in self._declared:
            self.reason_argument += "_"

    @property
    def schema(self) -> Json:
        return self._schema

    def definition(self) -> Json:
        return self._fields

    def parse(self, values: Json) -> tuple[Json, Json]:
        for name in values:
            # Servers written in Go ignore letter case, so `Repo` would slip past a rule on `repo`.
            meant = self._declared.get(name.casefold(), name)
            if meant != name and name not in self._schema["properties"]:
                raise InvalidError(f"{name[:60]}: unknown argument. Did you mean {meant!r}?")
        if not self._validator.is_valid(values):
            faults = "; ".join(map(_describe, islice(self._validator.iter_errors(values), 5)))
            raise InvalidError(f"{faults}. Correct the arguments and call again.")
        return values, values

    async def plan(self, arguments: Json, context: Context) -> Plan[Json]:
        facts = self._surveyor.facts(self._label, arguments, self._addresses)
        summary = f"Call {self.name} on the server {self.upstream.target.name}"
        return Plan(facts, arguments, summary, self._precondition)

    async def forward(self, link: Link, arguments: Json, relay: Relay) -> Relayed:
        upstream = self.upstream
        current = upstream.definitions.get(self.own_name)
        if current is not self._given and current != self._given:
            raise DeniedError(
                f"{self.name} has just changed or gone. List the tools again.", rule="pin"
            )
        params = {"name": self.own_name, "arguments": arguments}
        headers = inbound.mcp_param_headers(self._headers, arguments) if self._headers else {}
        seconds = upstream.target.settings.timeout
        reply = await link.request("tools/call", params, relay, seconds, headers)
        result = Relayed(is_error=bool(reply.get("isError")), meta=meta_of(reply))
        content = reply.get("content")
        blocks = content if isinstance(content, list) else [content] if content else []
        if len(blocks) == 1 and _is_plain_text(blocks[0]) and blocks[0]["text"]:
            result.text = blocks[0]["text"]
        else:
            result.blocks = [checked_block(block) for block in blocks]
        data = reply.get("structuredContent")
        if isinstance(data, dict) or "outputSchema" in self._fields:
            result.data, result.validator = data, self._output_validator
        elif data is not None and not blocks:
            result.text = json.dumps(data, ensure_ascii=False)
        return result

    @cached_property
    def _output_validator(self) -> Any:
        try:
            schema = self._fields["outputSchema"]
            # Some hosts check formats too.
            return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
        except (KeyError, ValueError, jsonschema_rs.ReferencingError):
            return None


class WithheldTool(Tool[Json, Json]):
    """Stands in for a tool that may not be used, to say why to whoever calls it anyway."""

    listed = False
    effect, trust = Effect.READ, Trust.OWN

    def __init__(self, upstream: Upstream, name: str, why: str, rule: str) -> None:
        self.name, self.description = name, f"{name} is withheld: {why}"
        self.permission = f"upstream.{upstream.target.name}.read"
        self._rule = rule

    @property
    def schema(self) -> Json:
        return {}

    def parse(self, values: Json) -> tuple[Json, Json]:
        return values, values

    async def plan(self, arguments: Json, context: Context) -> Plan[Json]:
        raise DeniedError(self.description, rule=self._rule)

    async def apply(self, plan: Plan[Json], context: Context) -> Result:
        raise DeniedError(self.description, rule=self._rule)


def meta_of(reply: Json) -> Json | None:
    if not isinstance(meta := reply.get("_meta"), dict):
        return None
    return {
        key: value
        for key, value in meta.items()
        if key != SERVER_INFO_META_KEY and not key.startswith("portvakt")
    }


def _is_plain_text(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and len(block) == 2
        and block.get("type") == "text"
        and isinstance(block.get("text"), str)
    )


def checked_block(block: Any) -> Json:
    """A block that hosts could not read becomes text, so that the rest of the result survives."""
    if not _is_plain_text(block):
        try:
            _BLOCK.validate_python(block, by_name=False, strict=True)
            block["type"]
        except (ValidationError, KeyError):
            text = block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)
            return {"type": "text", "text": text}
    checked: Json = block
    return checked


def _describe(error: Any) -> str:
    where = ".".join(str(part)[:60] for part in error.instance_path) or "arguments"
    message = error.message
    return f"{where}: {message if len(message) < 300 else '...' + message[-200:]}"
