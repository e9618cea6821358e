import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.postgres import Postgres

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the user's own state or reaches the real weather service."""
    for name in [name for name in os.environ if name.startswith("PORTVAKT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PORTVAKT_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("PORTVAKT_MET_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("PORTVAKT_APPROVAL_WAIT", "0")
    monkeypatch.setenv("PORTVAKT_CONSOLE", "off")


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()
