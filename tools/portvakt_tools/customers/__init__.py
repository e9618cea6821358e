"""Customer tools, on the sample shop or on the operator's database.

Imports are local, so that a command which needs one small module does not load the rest.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from portvakt_policies.policy import Policy
    from portvakt_tools.contract import AnyTool, Supplies


def build(supplies: "Supplies") -> "list[AnyTool]":
    """The tools that the mapping covers."""
    from portvakt_tools.customers import marking, messaging, reading, refunding, updating
    from portvakt_tools.customers.shop import Shop

    shop = Shop(supplies)
    shop.require_mapping()
    modules = (reading, updating, messaging, refunding, marking)
    return [tool for module in modules for tool in module.tools(shop)]


def addresses(policy: "Policy", environment: Mapping[str, str]) -> dict[str, str]:
    """The back ends' addresses, without passwords. They identify a deployment.

    The database is keyed by its environment variable, and is empty for the sample shop.
    """
    from portvakt_tools.customers.location import named_database

    location = named_database(policy.customers, environment)
    found = {policy.customers.url_variable: location.without_password if location else ""}
    if smtp := policy.mail.smtp:
        found["smtp"] = f"{smtp.host.lower()}:{smtp.used_port}"
    if policy.customers.refund_to == "stripe":
        found["stripe"] = policy.customers.stripe.url
    return found


def check(supplies: "Supplies") -> list[str]:
    """Try each back end, and return the faults with their fixes. Blocks, and changes nothing."""
    from portvakt_tools.customers.checking import faults

    return faults(supplies)


def address_lookup(supplies: "Supplies") -> Callable[[str], Awaitable[str | None]]:
    """A function from a customer's id to their address, or None if unknown or deleted."""

    async def look_up(customer_id: str) -> str | None:
        from portvakt_tools.customers.shop import Shop

        shop = Shop(supplies)
        try:
            customer = await shop.read(lambda records: records.find_customer(customer_id))
        finally:
            shop.close()
        return customer.address if customer else None

    return look_up
