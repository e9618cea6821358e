"""The `[gate]` table."""

from typing import Annotated

from pydantic import AfterValidator, Field

from portvakt_policies.gate import addresses
from portvakt_policies.section import Section


def _party(text: str) -> str:
    if pattern := addresses.party_pattern(text):
        return pattern
    raise ValueError(
        f'{text!r} is not one address, mail domain or name; write it like "ann@example.com", '
        '"*@example.com" or "Ann"'
    )


def _host(text: str) -> str:
    if pattern := addresses.host_pattern(text.strip()):
        return pattern
    raise ValueError(
        f'{text!r} is not a host; write it like "example.com", "*.example.com" or '
        '"example.com:8443", with no scheme or path'
    )


class Gate(Section):
    established: tuple[Annotated[str, AfterValidator(_party)], ...] = Field(
        default=(),
        description="Parties who may be written to without a question, and whose links may be "
        "followed: addresses, mail domains (`*@example.com`) and names in a service.",
    )
    hosts: tuple[Annotated[str, AfterValidator(_host)], ...] = Field(
        default=(),
        description="Hosts that may be fetched and linked to without a question. `*.example.com` "
        "covers subdomains. Name only hosts where strangers cannot publish or read request logs.",
    )
    scanner: bool = Field(
        default=True,
        description="Whether untrusted results are scanned for injections. No guard depends on it.",
    )
