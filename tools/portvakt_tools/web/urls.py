"""One spelling for each URL, so that rules, the approver and the request all mean the same."""

import re
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urljoin

from portvakt_policies.errors import InvalidError

MAX_URL_LENGTH = 8000
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
# Resolvers read 127.1, 0x7f.1 and 2130706433 as addresses (WHATWG URL, "ends in a number").
_ENDS_IN_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)$")


@dataclass(frozen=True, slots=True)
class Url:
    scheme: str
    host: str
    """Lower-case ASCII, without brackets or a final dot."""
    port: int
    target: str
    """The path and the query."""

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.origin + self.target

    def join(self, reference: str) -> "Url":
        try:
            return parse(urljoin(str(self), reference))
        except ValueError:
            raise _invalid("is malformed") from None


def parse(text: str) -> Url:
    import httpx2  # Slow to import.

    try:
        # Servers read %2e as a dot, so it must take part in resolving "..".
        url = httpx2.URL(re.sub("%2[eE]", ".", text.strip()))
        host = url.raw_host.decode("ascii").lower().removesuffix(".")
    except (httpx2.InvalidURL, ValueError):
        raise _invalid("is malformed") from None
    if url.scheme not in _DEFAULT_PORTS:
        raise _invalid("does not begin with http:// or https://")
    if url.userinfo:
        raise _invalid("holds a user name or password, which is never sent")
    port = _DEFAULT_PORTS[url.scheme] if url.port is None else url.port
    if not 0 < port < 65536:
        raise _invalid("has a port outside 1 to 65535")
    parsed = Url(url.scheme, _plain_host(host), port, url.raw_path.decode("ascii"))
    if len(str(parsed)) > MAX_URL_LENGTH:
        raise _invalid(f"is longer than {MAX_URL_LENGTH} characters")
    return parsed


def _plain_host(host: str) -> str:
    if _NAME.fullmatch(host) and not _ENDS_IN_NUMBER.search(host):
        return host
    try:
        if "%" not in host:
            return str(ip_address(host))
    except ValueError:
        pass
    raise _invalid("has neither a host name nor an IP address in its usual form")


def _invalid(fault: str) -> InvalidError:
    return InvalidError(f"The URL {fault}. Give one like https://example.org/page.")
