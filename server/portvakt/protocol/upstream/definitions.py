"""An upstream's tool definitions, made fit to pin and to show."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from mcp_types.methods import serialize_server_result
from mcp_types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from portvakt import pins
from portvakt.actions.checking import CHECK_APPROVAL
from portvakt.scanning.injections import scan
from portvakt.wrapping import Target
from portvakt_policies.vocabulary import Json
from portvakt_tools.schemas import flatten

logger = logging.getLogger(__name__)

_LONGEST_OWN_NAME = 64
_LONGEST_MOUNTED_NAME = 48
"""Hosts put their own prefix in front, and model APIs stop at 64."""
_UNIONS = ("anyOf", "oneOf", "allOf")
_OPTIONAL_FIELDS = ("title", "annotations", "icons", "_meta")


@cache
def set_aside(upstream: str, name: str, why: str) -> None:
    logger.warning("The tool %r of %s is left out: %s", name[:100], upstream, why)


def by_name(listed: list[Json], upstream: str) -> dict[str, Json]:
    named = [(tool["name"], tool) for tool in listed if isinstance(tool.get("name"), str)]
    counts = Counter(name for name, _ in {(name, pins.canonical(it)) for name, it in named})
    usable = {}
    for name, tool in named:
        if counts[name] > 1:
            set_aside(upstream, name, "two different tools have that name.")
        elif not 0 < len(name) <= 500 or not name.isprintable() or name == pins.INSTRUCTIONS:
            set_aside(upstream, name, "its name cannot be used.")
        elif len(pins.canonical(tool)) > pins.MAX_DEFINITION_CHARACTERS:
            set_aside(upstream, name, f"it is over {pins.MAX_DEFINITION_CHARACTERS} characters.")
        else:
            usable[name] = tool
    return usable


def offers(offered: Mapping[str, Json], *, scans: bool) -> dict[str, pins.Offer]:
    return {
        name: pins.Offer(
            pins.canonical(tool),
            sorted({found.rule for found in scan("\n".join(_words(tool)))}) if scans else (),
        )
        for name, tool in offered.items()
    }


def _words(value: object) -> Iterator[str]:
    """All that a model may read, in descriptions, names, defaults and examples alike."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _words(part)


def public_name(target: Target, name: str) -> str:
    """Depends on these two names alone, so it is the same whatever else is mounted."""
    whole = name if target.alone else f"{target.name}__{name}"
    longest = _LONGEST_OWN_NAME if target.alone else _LONGEST_MOUNTED_NAME
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if plain == whole and len(whole) <= longest and whole != CHECK_APPROVAL.name:
        return whole
    return f"{plain[: longest - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def input_schema(tool: Json) -> Json:
    """Raises ValueError if no arguments could fit it."""
    schema = tool.get("inputSchema")
    if schema is None or schema is True:
        schema = {}
    kind = (schema.get("type") or "object") if isinstance(schema, dict) else None
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        raise ValueError("its arguments are not an object")
    unset = ("properties", "required", "additionalProperties")
    repaired = {key: it for key, it in schema.items() if it is not None or key not in unset}
    return repaired | {"type": "object"}


def advertised(schema: Json) -> Json:
    """In the form that hosts accept. Arguments are checked against the original."""
    text = pins.canonical(schema)
    if not any(f'"{word}":' in text for word in ("$ref", "$defs", "definitions", *_UNIONS)):
        return schema
    flat = flatten(schema)
    for union in _UNIONS:
        for option in filter(lambda it: isinstance(it, dict), flat.pop(union, ())):
            properties = flat["properties"] = dict(flat.get("properties", {}))
            for name, part in option.get("properties", {}).items():
                if properties.setdefault(name, part) != part:
                    properties[name] = {"anyOf": [properties[name], part]}
            if union == "allOf":
                flat["required"] = [*{*flat.get("required", ()), *option.get("required", ())}]
                flat["required"].sort()
    return flat


def convertible(schema: Json) -> Json:
    """Flat, but still nullable: to a server, `null` may mean "clear this"."""

    def keep_null(node: Any) -> Any:
        if not isinstance(node, dict):
            return [keep_null(it) for it in node] if isinstance(node, list) else node
        kept = {key: keep_null(it) for key, it in node.items()}
        if isinstance(options := node.get("anyOf"), list) and {"type": "null"} in options:
            kept["x-nullable"] = True
        return kept

    def put_back(node: Any) -> Any:
        if not isinstance(node, dict):
            return [put_back(it) for it in node] if isinstance(node, list) else node
        kept = {key: put_back(it) for key, it in node.items()}
        if node.get("x-nullable") is True and isinstance(node.get("type"), str):
            kept["type"] = [node["type"], "null"]
        return kept

    flat: Json = put_back(advertised(keep_null(schema)))
    return flat


def further_fields(tool: Json, schema: Json) -> Json:
    """The fields that are passed on. One that is malformed would spoil the whole list."""
    if not _is_listable({"inputSchema": schema}):
        raise ValueError("hosts would refuse its input schema")
    fields = {
        it: tool[it] for it in _OPTIONAL_FIELDS if it in tool and _is_listable({it: tool[it]})
    }
    if isinstance(output := tool.get("outputSchema"), dict) and (
        output.get("type") != "object" or _is_listable({"outputSchema": output})
    ):
        fields["outputSchema"] = output
    return fields | {"inputSchema": schema}


def _is_listable(fields: Json) -> bool:
    tool = {"name": "tool", "inputSchema": {"type": "object"}} | fields
    try:
        serialize_server_result("tools/list", LATEST_HANDSHAKE_VERSION, {"tools": [tool]})
    except ValidationError:
        return False
    return True
