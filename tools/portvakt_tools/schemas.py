"""Schemas in the flat form that every host accepts."""

from typing import Any

from portvakt_policies.vocabulary import Json

_SCHEMA_MAPS = ("properties", "patternProperties")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMA_VALUES = ("items", "additionalProperties", "not")
_MAX_INLINED = 500


def flatten(schema: Json) -> Json:
    """Inline `$ref`, and drop titles and nullable unions. A recursive part accepts anything."""
    inlined = 0

    def visit(node: Any, open_references: tuple[str, ...]) -> Any:
        nonlocal inlined
        if not isinstance(node, dict):
            return node
        node = {k: v for k, v in node.items() if k not in ("$defs", "definitions", "title")}
        if isinstance(reference := node.pop("$ref", None), str):
            inlined += 1
            if reference not in open_references and inlined <= _MAX_INLINED:
                return visit(_resolve(schema, reference) | node, (*open_references, reference))
        options = [option for option in node.get("anyOf", ()) if option != {"type": "null"}]
        if len(options) == 1 and isinstance(options[0], dict):
            del node["anyOf"]
            return visit(options[0] | node, open_references)
        if node.get("default", ...) is None:
            del node["default"]
        for key, value in node.items():
            if key in _SCHEMA_MAPS and isinstance(value, dict):
                node[key] = {name: visit(part, open_references) for name, part in value.items()}
            elif key in _SCHEMA_LISTS and isinstance(value, list):
                node[key] = [visit(part, open_references) for part in value]
            elif key in _SCHEMA_VALUES:
                node[key] = visit(value, open_references)
        return node

    flat: Json = visit(schema, ("#",))
    return flat


def _resolve(root: Json, reference: str) -> Json:
    node: Any = root if reference.startswith("#/") else None
    for part in reference.split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        node = node.get(key) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
