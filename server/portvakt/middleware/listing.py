"""Tool definitions as a caller sees them."""

from portvakt.configuration import Access
from portvakt_policies.vocabulary import Json

_REASON = {"type": "string", "description": "Why you make this call, in one sentence."}


def definitions(access: Access) -> list[Json]:
    listed = []
    for name, (tool, rules) in access.tools.items():
        if not tool.listed or rules.always_denied:
            continue
        further = tool.definition()
        schema: Json = (further.get("inputSchema") or tool.schema) | {"type": "object"}
        schema["properties"] = schema.get("properties", {}) | {tool.reason_argument: _REASON}
        if rules.requires_reason:
            schema["required"] = [*schema.get("required", ()), tool.reason_argument]
        definition = {"name": name, "description": tool.description, "inputSchema": schema}
        listed.append(further | definition)
    return listed
