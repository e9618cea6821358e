"""FastMCP's proxy, with no guards, in front of the command that it is given.

`kept` shares one connected client. `default` is `create_proxy` as documented.
"""

import asyncio
import sys

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


async def main(form: str, program: str, *arguments: str) -> None:
    transport = StdioTransport(program, list(arguments))
    if form == "default":
        return await create_proxy(transport).run_async()
    async with Client(transport) as client:
        return await create_proxy(client).run_async()


asyncio.run(main(*sys.argv[1:]))
