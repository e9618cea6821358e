"""Labels for well-known servers, and the label that holds for one tool."""

import re
import tomllib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from portvakt_policies.sections.labels import Label
from portvakt_policies.sections.upstreams import ShippedLabels, Upstream
from portvakt_policies.vocabulary import Effect, Json

_FOLDER = Path(__file__).with_name("labels")
_PROGRAMS: dict[str, ShippedLabels] = {
    "@modelcontextprotocol/server-filesystem": "filesystem",
    "mcp-server-filesystem": "filesystem",
    "@modelcontextprotocol/server-memory": "memory",
    "mcp-server-memory": "memory",
    "mcp-server-git": "git",
    "mcp-server-fetch": "fetch",
    "github-mcp-server": "github",
}
_LAUNCHERS = re.compile(r"npx|bunx|uvx|pipx|run|cmd|/c|python[\d.]*|-m|-y|--yes|-q|--quiet")


@cache
def shipped(name: ShippedLabels | None) -> dict[str, Json]:
    if name in (None, "none"):
        return {}
    groups = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))["labels"]
    return {
        tool: {key: value for key, value in group.items() if key != "tools"}
        for group in groups
        for tool in group["tools"]
    }


def recognise(command: Sequence[str]) -> ShippedLabels | None:
    """By the program or package that the user named, never by what a server says of itself."""
    for position, word in enumerate(command):
        name = re.split(r"[/\\]", word)[-1] if position == 0 else word
        name = re.sub(r"(?<=.)(@|==)[\w.-]+$|\.(exe|cmd)$", "", name.lower()).replace("_", "-")
        if not _LAUNCHERS.fullmatch(name):
            return _PROGRAMS.get(name)
    return None


def label_for(upstream: Upstream, tool: str, *, read_only: bool, guessed: bool) -> Label:
    """The server's own hint, under the shipped label, the policy's patterns and the exact name."""
    keys: Json = {"effect": Effect.READ if read_only else Effect.IRREVERSIBLE}
    known = shipped(upstream.labels).get(tool, {})
    if guessed:
        # Nobody chose these, so they say what arguments mean, and let no change run unasked.
        known = {key: value for key, value in known.items() if key != "trust"}
        if known.get("effect") == Effect.WRITE:
            known["effect"] = Effect.IRREVERSIBLE
    keys |= known
    for pattern in sorted(upstream.tools, key=lambda pattern: pattern == tool):
        if pattern == tool or fnmatchcase(tool, pattern):
            keys |= upstream.tools[pattern].model_dump(exclude_unset=True)
    return Label.model_validate(keys)
