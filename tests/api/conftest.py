from contextlib import asynccontextmanager

import pytest

from portvakt import Server

POLICY = """
[agents.agent]
permissions = ["tools.*", "files.*"]
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def serving(tmp_path, folder):
    """Opens a server with these tools, and gives it with its local client."""

    @asynccontextmanager
    async def opened(*tools, policy=""):
        path = tmp_path / "policy.toml"
        path.write_text(POLICY + policy, encoding="utf-8")
        async with Server(path, tools=tools, folders=[folder]) as server:
            yield server, server.local_client(customer=7)

    return opened
