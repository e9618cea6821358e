"""Labels for well-known servers, and the label that holds for one tool."""

import re
import tomllib
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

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
_GITHUB_HOST, _GITHUB_IMAGE = "api.githubcopilot.com", "ghcr.io/github/github-mcp-server"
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


def recognise(upstream: Upstream) -> ShippedLabels | None:
    """By the program or package that the user named, never by what a server says of itself."""
    if upstream.url:
        return "github" if urlsplit(upstream.url).hostname == _GITHUB_HOST else None
    if any(re.split("[:@]", word)[0] == _GITHUB_IMAGE for word in upstream.command):
        return "github"
    for position, word in enumerate(upstream.command):
        name = re.split(r"[/\\]", word)[-1] if position == 0 else word
        name = re.sub(r"(?<=.)(@|==)[\w.-]+$|\.(exe|cmd)$", "", name.lower()).replace("_", "-")
        if not _LAUNCHERS.fullmatch(name):
            return _PROGRAMS.get(name)
    return None


def label_for(upstream: Upstream, tool: str, *, read_only: bool, guessed: bool) -> Label:
    """The server's own hint, under the shipped label, the policy's patterns and the exact name."""
    keys: Json = {"effect": Effect.READ if read_only else Effect.IRREVERSIBLE}
    known: Json = {}
    for pattern, label in shipped(upstream.labels).items():
        known |= label if fnmatchcase(tool, pattern) else {}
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
