"""Database URLs."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from portvakt_policies.errors import SetupError
from portvakt_policies.sections.customers import Customers

_SECRET_OPTION = re.compile(r"[^=]*(password|secret|scram)", re.IGNORECASE)
_POSTGRES = re.compile(r"postgres(?:ql)?://(?:[^@/]*@)?([^@/?]*)(?:/([^@?]*))?(?:\?(.*))?")


@dataclass(frozen=True, slots=True)
class Location:
    address: str
    """The same for every role, and free of credentials."""
    url: str = field(default="", repr=False)
    path: Path | None = None
    """Set for SQLite."""

    @property
    def without_password(self) -> str:
        """A URL that still connects, if the password is in ~/.pgpass or none is needed."""
        if self.path:
            return self.address
        start, _, query = re.sub(r"^(\w+://[^:@/]*):[^@/]*@", r"\1@", self.url).partition("?")
        kept = [pair for pair in query.split("&") if not _SECRET_OPTION.match(unquote(pair))]
        return f"{start}?{'&'.join(kept)}".removesuffix("?")


def locate(url: str) -> Location:
    url = url.strip()
    if url.startswith("sqlite:///") and (name := url.removeprefix("sqlite:///")):
        # Both sqlite:///srv/shop.db and sqlite:////srv/shop.db are in common use for one file.
        path = Path(os.path.expanduser(name))
        if not path.exists() and Path("/", name).exists():
            path = Path("/", name)
        return Location(f"sqlite:///{path.resolve().as_posix()}", path=path.resolve())
    if match := _POSTGRES.fullmatch(url):
        options = dict(parse_qsl(match[3] or ""))
        server = re.fullmatch(r"(.*?)(?::(\d+))?", unquote(match[1]), re.DOTALL)
        host, port = server.groups() if server else ("", "")
        host = options.get("host") or options.get("service") or host
        host = "localhost" if host.lower() in ("", "127.0.0.1", "[::1]") else host.lower()
        database = options.get("dbname") or unquote(match[2] or "")
        address = f"postgresql://{host}:{options.get('port') or port or 5432}/{database}"
        schemas = re.search(r"search_path=\S+", options.get("options", ""))
        return Location(f"{address}?{schemas[0]}" if schemas else address, url)
    raise SetupError(
        "The customer database's URL is not understood. Write sqlite:///PATH or "
        "postgresql://USER:PASSWORD@HOST/NAME, with any @ or / in the password percent-encoded."
    )


def named_database(settings: Customers, environment: Mapping[str, str]) -> Location | None:
    url = environment.get(settings.url_variable, "").strip() or settings.url
    return locate(url) if url else None
