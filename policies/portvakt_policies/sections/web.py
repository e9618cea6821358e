"""The `[web]` table."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from portvakt_policies.section import Duration, Section


class PrivateHost(NamedTuple):
    place: str | IPv4Network | IPv6Network
    port: int | None


def private_host(entry: str) -> PrivateHost:
    """Read a name, an address or a network. The first two may have a port."""
    place, port = entry.strip().lower(), None
    if with_port := re.fullmatch(r"(\[.+\]|[^:/]+):([0-9]{1,5})", place):
        place, port = with_port[1], int(with_port[2])
    if port is None or 0 < port < 65536:
        if re.fullmatch(r"([\w-]+\.)*[^\W\d][\w-]*\.?", place):
            return PrivateHost(place.rstrip("."), port)
        try:
            return PrivateHost(ip_network(place.strip("[]")), port)
        except ValueError:
            pass
    raise ValueError(
        f"{entry!r} is not a host or network; "
        'write it like "wiki.internal", "127.0.0.1:8000" or "10.1.0.0/16"'
    )


def _checked(entry: str) -> str:
    private_host(entry)
    return entry


class Web(Section):
    private_hosts: tuple[Annotated[str, AfterValidator(_checked)], ...] = Field(
        default=(),
        description="Non-public names, addresses and networks that may be fetched, such as "
        '"wiki.internal", "127.0.0.1:8000" or "10.1.0.0/16". The gate still judges each call.',
    )
    timeout: Duration = Field(
        default=30, gt=0, description="The longest that one fetch may take, all steps together."
    )
    max_bytes: int = Field(
        default=5_000_000,
        ge=1000,
        le=50_000_000,
        description="How much of a page is read, counted after decompression.",
    )
    obey_robots: bool = Field(default=True, description="Whether a site's robots.txt is obeyed.")
    user_agent: str = Field(
        default="Portvakt (fetches one page at a time for an AI agent)",
        pattern=r"^[!-~]([ -~]*[!-~])?$",
        description="The User-Agent header. Its first word is the name sought in robots.txt.",
    )
