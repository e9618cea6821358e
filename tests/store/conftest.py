import os

import pytest

from portvakt.home import Home
from portvakt.store.database import URL_VARIABLE, open_database


@pytest.fixture
def url(postgres, isolated, monkeypatch):
    """A new PostgreSQL database, named in the environment."""
    monkeypatch.setenv(URL_VARIABLE, postgres.new_database())
    return os.environ[URL_VARIABLE]


@pytest.fixture(params=["sqlite", "postgresql"])
def either(request, isolated):
    if request.param == "postgresql":
        request.getfixturevalue("url")


@pytest.fixture
def connect():
    """Opens the database once more, as another process would."""
    opened = []

    def connect(url=None):
        opened.append(open_database(Home.find(), {URL_VARIABLE: url} if url else os.environ))
        return opened[-1]

    yield connect
    for database in opened:
        database.close()
