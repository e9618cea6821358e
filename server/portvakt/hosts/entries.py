"""One server's entry in a host's file: ours, another's, or another's behind our guards."""

import itertools
import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from urllib.parse import urlsplit

from portvakt.console import screen
from portvakt.harness import PORTVAKT
from portvakt.home import Home
from portvakt_policies.vocabulary import Json

NAME = "portvakt"
_HEADER_VARIABLE = "PORTVAKT_HEADER_"
# What the wrapped entry does not show of the original: its type, and which keys were empty.
_LEFTOVERS = "PORTVAKT_UNWRAP"
_HEADER_KEYS = ("headers", "http_headers")
# Codex names the variables that hold its headers.
_BEARER, _NAMED_HEADERS = "bearer_token_env_var", "env_http_headers"
_LOGINS = ("headersHelper", "oauth", "auth")


@dataclass(frozen=True)
class Settings:
    """The arguments of `portvakt serve`."""

    folders: Sequence[str] = ()
    policy: str | None = None
    agent: str | None = None
    customer: str | None = None

    def arguments(self) -> list[str]:
        named = {"--policy": self.policy, "--agent": self.agent, "--customer": self.customer}
        return [*self.folders, *(it for pair in named.items() if pair[1] for it in map(str, pair))]

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "Settings":
        from portvakt.cli.serve import serve

        found = serve.make_context("serve", list(arguments), resilient_parsing=True).params
        return cls(found["folders"] or (), found["policy"], found["agent"], found["customer"])


def our_arguments(entry: Json) -> list[str] | None:
    """The subcommand and all after it, if the entry runs Portvakt in any of the usual ways."""
    arguments = entry.get("args")
    words = [
        str(it)
        for it in (entry.get("command"), *(arguments if isinstance(arguments, list) else ()))
    ]
    for at in range(1, len(words)):
        program = PureWindowsPath(words[at - 1]).name.lower()
        if words[at] in ("serve", "wrap") and re.fullmatch(r"portvakt(\.exe|[@=\[].*)?", program):
            return words[at:]
    return None


def launching(arguments: Sequence[str]) -> Json:
    """Absolute, since desktop hosts do not have the shell's PATH."""
    return {"command": PORTVAKT[0], "args": [*PORTVAKT[1:], *arguments]}


def shared_state(environment: Mapping[str, str]) -> dict[str, str]:
    """What makes the server use this terminal's state, as `portvakt approve` will, and screen."""
    moved = environment.get("PORTVAKT_HOME") or environment.get("XDG_DATA_HOME")
    shared = {"PORTVAKT_HOME": str(Home.find(environment).root)} if moved else {}
    at_a_screen = screen.has_display(environment) and not screen.obstacle(environment)
    if sys.platform == "linux" and at_a_screen:
        shared[screen.SETTING] = screen.FIND_DESKTOP
    return shared


def is_well_formed(entry: Json) -> bool:
    tables = [entry.get(key, {}) for key in ("env", _NAMED_HEADERS, *_HEADER_KEYS)]
    return (
        isinstance(entry.get("command", entry.get("url")), str)
        and isinstance(entry.get("args", []), list)
        and all(isinstance(table, dict) for table in tables)
    )


def why_not_wrap(entry: Json) -> str | None:
    if not is_well_formed(entry):
        return "it has no plain command or url"
    if "command" in entry:
        return None
    try:
        address = urlsplit(entry["url"])
    except ValueError:
        return "its url is malformed"
    if entry.get("type") == "sse" or address.path.rstrip("/").endswith("/sse"):
        return "it uses the retired SSE transport"
    has_headers = any(entry.get(key) for key in (*_HEADER_KEYS, _BEARER, _NAMED_HEADERS))
    is_local = address.hostname in ("localhost", "127.0.0.1", "::1")
    if any(key in entry for key in _LOGINS) or not (has_headers or is_local):
        return "the host may be signing in to it, which a wrapper cannot take over"
    return None


def wrapped(name: str, entry: Json, settings: Settings, state: Mapping[str, str]) -> Json:
    """Values stay where the host expands them, and secrets stay off the command line."""
    short = "-".join(re.findall("[A-Za-z0-9]+", name))[:20].strip("-") or "wrapped"
    arguments = ["wrap", "--name", short, *settings.arguments()]
    leftovers: Json = {
        key: entry[key] for key in ("args", "env") if key in entry and not entry[key]
    }
    variables = dict(state) | entry.get("env", {})
    kept = dict(entry)
    if "command" in entry:
        arguments += ["--", entry["command"], *entry.get("args", ())]
    else:
        arguments += ["--url", kept.pop("url")]
        for key in (key for key in _HEADER_KEYS if key in entry):
            leftovers[key] = {}
            for header, value in kept.pop(key).items():
                variable = _HEADER_VARIABLE + re.sub(r"\W", "_", header.upper())
                arguments += ["--header", f"{header}={variable}"]
                variables[variable] = value
        leftovers |= {key: kept.pop(key) for key in (_BEARER, _NAMED_HEADERS) if key in entry}
        named = {"Authorization": entry[_BEARER]} if _BEARER in entry else {}
        if named := named | entry.get(_NAMED_HEADERS, {}):
            kept["env_vars"] = list(named.values())
            arguments += [it for pair in named.items() for it in ("--header", "=".join(pair))]
        if "type" in entry:
            leftovers["type"], kept["type"] = entry["type"], "stdio"
    if leftovers:
        variables[_LEFTOVERS] = json.dumps(leftovers)
    return kept | launching(arguments) | ({"env": variables} if variables else {})


def unwrapped(entry: Json) -> Json | None:
    """The original of what `wrapped` made, with later edits kept. None for any other entry."""
    arguments = our_arguments(entry) or []
    start = list(PORTVAKT[1:])
    if arguments[:2] != ["wrap", "--name"] or entry["args"][: len(start)] != start:
        return None
    original = {key: it for key, it in entry.items() if key not in ("command", "args", "env")}
    variables = dict(entry.get("env") or {})
    try:
        original |= dict(json.loads(variables.pop(_LEFTOVERS, "{}")))
        if "--" in arguments:
            command, *rest = entry["args"][entry["args"].index("--") + 1 :]
            original |= {"command": command} | ({"args": rest} if rest else {})
        else:
            original["url"] = arguments[arguments.index("--url") + 1]
            original.pop("env_vars", None)
            key = "http_headers" if "http_headers" in original else "headers"
            for option, value in itertools.pairwise(arguments):
                if option == "--header" and _HEADER_VARIABLE in value:
                    header, _, variable = value.partition("=")
                    original.setdefault(key, {})[header] = variables.pop(variable)
    except (ValueError, TypeError, LookupError):
        return None
    variables.pop("PORTVAKT_HOME", None)
    variables.pop(screen.SETTING, None)
    return original | ({"env": variables} if variables else {})
