"""How another server is reached: its command and environment, or its address and headers."""

import hmac
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import BaseModel

from portvakt.configuration import Configuration, Options, derived_key
from portvakt.home import Home
from portvakt.scanning.masks import Masker
from portvakt_policies.errors import SetupError
from portvakt_policies.sections.masking import Masking
from portvakt_policies.sections.upstreams import Upstream
from portvakt_policies.shipped_labels import recognise

_BASICS = re.compile(
    "HOME|LOGNAME|PATH|SHELL|TERM|USER|TMPDIR|TEMP|TMP|TZ|LANG|LANGUAGE|LC_[A-Z]+"
    "|XDG_(CACHE|CONFIG|DATA|STATE)_HOME|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS"
    "|APPDATA|LOCALAPPDATA|COMSPEC|HOMEDRIVE|HOMEPATH|PATHEXT|PROCESSOR_ARCHITECTURE|PROGRAMDATA"
    r"|PROGRAMFILES(\(X86\))?|PROGRAMW6432|SYSTEMDRIVE|SYSTEMROOT|USERNAME|USERPROFILE|WINDIR"
)
# What differs from one terminal or login to the next, without making it another server.
_FLEETING = re.compile(
    r"_|SHLVL|(OLD)?PWD|COLUMNS|LINES|DISPLAY|WINDOWID|.*(SESSION|_PID|TTY|SOCK|SSE_PORT).*"
    r"|(SSH|TMUX|TERM|ITERM|VSCODE|XPC|XDG|GNOME|KITTY|WT|PYTEST|INVOCATION|JOURNAL)(_.*)?"
)
_PATIENCE_ALONE = 25
"""With nothing else to serve, the first list may as well wait while `npx` downloads."""


@dataclass(frozen=True)
class Wrapped:
    """What `portvakt wrap` was asked to guard."""

    given: Upstream
    name: str = "wrapped"

    def options(self, policy: str, environment: Mapping[str, str] = os.environ) -> Options:
        """These are stored, so the command's secrets are masked."""
        masks = Masker(derived_key(Home.find(environment), "masks"), Masking())
        if self.given.url:
            parts = urlsplit(self.given.url)
            host = parts.netloc.rpartition("@")[2]
            # Some services put the key in the path.
            whole = _keyed(Home.find(environment), self.given.url)
            shown = [f"{parts.scheme}://{host}/#{whole}"]
            return Options(policy, wrapped=shown, addresses={"name": self.name})
        command = self.given.command
        shown = [
            masks.mask_value(before.lstrip("-") if before.startswith("-") else "", argument)
            for before, argument in zip(("", *command), command, strict=False)
        ]
        return Options(policy, wrapped=shown, addresses={"name": self.name, "folder": os.getcwd()})


@dataclass(frozen=True)
class Target:
    """An upstream, with all that is needed to reach it."""

    name: str
    settings: Upstream
    key: str
    """What its pins are kept under."""
    alone: bool
    """Whether it is all that this process serves, under its own tool names."""
    folder: str
    environment: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    identity: str
    """Changes if a call would reach another account or place, which lapses an approval."""
    recognised: bool = False
    """Whether its shipped labels were guessed from the command."""
    fault: str = ""
    """Why it cannot be started."""

    def program(self) -> list[str]:
        """The command, with its program found as a shell would find it, through PATHEXT too."""
        first, *rest = self.settings.command
        first = os.path.expanduser(first)
        named = os.path.join(self.folder, first) if os.path.dirname(first) else first
        found = shutil.which(named, path=self.environment.get("PATH"))
        if found is None and sys.platform == "win32":
            # Before Python 3.12, `which` tries no extensions on a path with a folder.
            endings = self.environment.get("PATHEXT", "").split(os.pathsep)
            found = next(filter(os.path.isfile, (named + it for it in endings)), None)
        if found is None:
            raise SetupError(
                f"Cannot find or run the program {first!r}. Hosts give servers a short PATH: "
                "write the program's full path."
            )
        return [found, *rest]


def targets(configuration: Configuration, wrapped: Wrapped | None) -> list[Target]:
    mounted = configuration.policy.upstreams
    if wrapped is None:
        return [_target(configuration, name, it) for name, it in mounted.items() if it.enabled]
    written = mounted.get(wrapped.name, Upstream())
    if written.command or written.url:
        raise SetupError(
            f"The policy starts its own upstream {wrapped.name!r}. Use `portvakt serve` for that "
            "one, or choose another --name."
        )
    given = wrapped.given.model_dump(exclude_defaults=True)
    settings = {"startup_wait": _PATIENCE_ALONE} | written.model_dump(exclude_unset=True) | given
    return [_target(configuration, wrapped.name, Upstream.model_validate(settings), alone=True)]


def _target(
    configuration: Configuration, name: str, settings: Upstream, *, alone: bool = False
) -> Target:
    ours, loaded = configuration.environment, configuration.loaded
    base = os.getcwd() if alone else _policy_folder(configuration, name)
    folder = os.path.normpath(os.path.join(base, os.path.expanduser(settings.folder or "")))
    secrets = {variable.upper() for variable in _secret_variables(configuration.policy)}
    # A host's `env` block is meant for the server that it would have started without us.
    inherits = alone and "env" not in settings.model_fields_set
    declared = {variable.upper() for variable in settings.env}
    environment = {
        variable: value
        for variable, value in ours.items()
        if not variable.upper().startswith("PORTVAKT_")
        and variable.upper() not in secrets
        and (inherits or variable.upper() in declared or _BASICS.fullmatch(variable.upper()))
    } | settings.set_env
    headers = {header: ours.get(it, "").strip() for header, it in settings.headers.items()}
    fault = ""
    if not settings.command and not settings.url:
        fault = f"upstreams.{name} needs a command or a url."
    elif refused := [it for it in declared if it in secrets or it.startswith("PORTVAKT_")]:
        fault = f"{refused[0]} is Portvakt's own, and is never passed on. Use another variable."
    for header, value in headers.items():
        if not value or not (value.isascii() and value.isprintable()):
            fault = f"Set {settings.headers[header]} to one line: the value of the header {header}."
        elif header.lower() == "authorization" and " " not in value:
            headers[header] = f"Bearer {value}"
    lasting = {
        variable: value
        for variable, value in environment.items()
        if not (settings.url or _BASICS.fullmatch(variable) or _FLEETING.fullmatch(variable))
    }
    reached = json.dumps([settings.command, settings.url, folder, lasting, headers], sort_keys=True)
    guessed = recognise(settings) if alone and settings.labels is None else None
    if guessed:
        settings = settings.model_copy(update={"labels": guessed})
    key = shlex.join(configuration.options.wrapped) if alone else f"{name} in {loaded.name}"
    identity = _keyed(configuration.home, reached)
    return Target(
        name, settings, key, alone, folder, environment, headers, identity, bool(guessed), fault
    )


def _policy_folder(configuration: Configuration, name: str) -> str:
    """The folder of the last file that names the upstream's command."""
    layers = configuration.loaded.layers
    naming = [path for path, it in layers if "command" in it.get("upstreams", {}).get(name, {})]
    return str((naming or [layers[-1][0]])[-1].parent)


def _secret_variables(table: BaseModel) -> Iterator[str]:
    """The variables in which the policy's own tables expect secrets."""
    for key, value in table:
        if isinstance(value, BaseModel):
            yield from _secret_variables(value)
        # A default such as AWS_ACCESS_KEY_ID is ours only where its table is in use.
        elif value and key.endswith(("_variable", "_env")) and table.model_fields_set:
            yield str(value)


def _keyed(home: Home, text: str) -> str:
    data = text.encode(errors="surrogatepass")
    return hmac.digest(derived_key(home, "upstreams"), data, "sha256")[:8].hex()
