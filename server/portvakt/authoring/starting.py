"""A first policy file, and the schema that lets an editor complete it."""

import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import tomlkit

from portvakt.authoring.cases import SUFFIX
from portvakt_policies.errors import SetupError
from portvakt_policies.loading import PRESETS, load_policy
from portvakt_policies.policy import Policy

_POLICY = """\
#:schema ./{schema}
# After a change, run: portvakt policy check {name}
# The presets are desktop, read-only, support and full. Keys below change the preset's.
extends = {base}

# What an agent may use. `permissions` replaces the preset's list, and `also` adds to it.
# [agents.{agent}]
# permissions = {permissions}

# Deny beats ask, which beats allow. Calls that reach out or cannot be undone ask by default.
{rule}
{rest}"""
_FILE_RULE = """\
# [rules.keep-out]
# paths = ["private", "*.key"]
# verdict = "deny"
"""
_SHOP_RULE = """\
# [rules.check-all-mail]
# tools = ["send_email"]
# verdict = "ask"
"""
_CASES = """\
# Run these with: portvakt policy test {name}
# `expect` is allow, ask, deny or invalid. Nothing is carried out.

[[case]]
name = "files outside the folders are out of reach"
tool = "read_text_file"
arguments = {{ path = "/somewhere/else.txt" }}
expect = "deny"
"""


def json_schema() -> str:
    schema = Policy.model_json_schema()
    # A key that a whole policy needs may come from the file that this one extends.
    for table in schema["$defs"].values():
        table.pop("required", None)
    return json.dumps({"$schema": "http://json-schema.org/draft-07/schema#"} | schema, indent=2)


def start_policy(
    path: Path, base: str | None, folders: Sequence[str], database: str | None, *, force: bool
) -> list[Path]:
    """Write the policy, its schema and a first case. Returns the files written."""
    if path.exists() and not force:
        raise SetupError(f"{path} exists. Name another file, or add --force to replace it.")
    loaded = load_policy(base or ("support" if database else "desktop"))
    if path.resolve() in (layer for layer, _ in loaded.layers) or path.resolve().parent == PRESETS:
        raise SetupError(f"{path} is what the new policy would extend. Name another file.")
    agent = loaded.policy.default_agent or next(iter(loaded.policy.agents), "assistant")
    has_files = loaded.policy.permits(agent, "files.read")
    rest = []
    if folders:
        absolute = [str(Path(folder).expanduser().absolute()) for folder in folders]
        rest.append(tomlkit.dumps({"files": {"folders": absolute}}))
    elif has_files:
        rest.append('# [files]\n# folders = ["~/Documents"]\n')
    if database:
        from portvakt_tools.customers.drafting import draft_mapping

        rest.append(draft_mapping(database if "://" in database else f"sqlite:///{database}"))
    schema, cases = path.with_suffix(".schema.json"), path.with_suffix(SUFFIX)
    permissions = ["files.read", "weather.read"] if has_files else ["customers.read", "orders.read"]
    texts = {
        path: _POLICY.format(
            schema=quote(schema.name),
            name=path.name,
            base=tomlkit.string(loaded.name).as_string(),
            agent=agent,
            permissions=json.dumps(permissions),
            rule=_FILE_RULE if has_files else _SHOP_RULE,
            rest="\n".join(rest),
        ),
        schema: json_schema(),
    }
    if not cases.exists():
        texts[cases] = _CASES.format(name=path.name)
    for file, text in texts.items():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text.rstrip() + "\n", encoding="utf-8")
        except OSError as error:
            raise SetupError(f"Cannot write {file}: {error.strerror}. Name another file.") from None
    return list(texts)
