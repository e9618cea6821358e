"""Which addresses may be connected to."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from portvakt_policies.errors import DeniedError, FailedError
from portvakt_policies.sections.web import private_host
from portvakt_tools.web.urls import Url

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[Sequence[str]]]

_RULE = "private-address"
_NOT_PUBLIC = (
    "The host is not on the public internet, so it was not contacted. "
    "Only the operator can allow it, under private_hosts in the policy's [web] table."
)
_CARRY_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
_GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` passes these, in some or all Python versions.
_SPECIAL = (
    ip_network("168.63.129.16/32"),  # Azure's host agent.
    ip_network("192.0.0.0/24"),
    ip_network("192.88.99.0/24"),
    ip_network("224.0.0.0/4"),
    ip_network("2001::/23"),
    ip_network("2002::/16"),
    ip_network("3fff::/20"),
)


async def system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


def _unwrapped(address: Address) -> Address:
    if any(address in network for network in _CARRY_IPV4):
        return IPv4Address(address.packed[-4:])
    return address


def is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _SPECIAL)


def _literal(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


class AddressGuard:
    def __init__(self, private_hosts: Iterable[str], resolve: Resolver) -> None:
        self._named = [private_host(entry) for entry in private_hosts]
        self._resolve = resolve

    def check_literal(self, url: Url) -> None:
        """Refuse what can be refused without a look-up, which would itself carry data out."""
        address = _literal(url.host)
        if address is not None and not self.permits(url, address):
            raise DeniedError(_NOT_PUBLIC, rule=_RULE)

    async def addresses(self, url: Url) -> list[str]:
        """The host's addresses, if every one is permitted. Connect to these, never to the name."""
        try:
            found = [url.host] if _literal(url.host) else await self._resolve(url.host)
        except OSError:
            found = []
        if not found:
            raise FailedError("The host name was not found. Check its spelling, and the network.")
        if not all(self.permits(url, ip_address(address)) for address in found):
            raise FailedError(_NOT_PUBLIC, rule=_RULE)
        return list(dict.fromkeys(found))

    def permits(self, url: Url, address: Address) -> bool:
        address = _unwrapped(address)
        places = [place for place, port in self._named if port in (None, url.port)]
        # Clouds serve credentials on link-local addresses, so a name is not enough for those.
        return is_public(address) or any(
            place == url.host and not address.is_link_local
            if isinstance(place, str)
            else address in place
            for place in places
        )
