import os

import pytest

from portvakt.home import Home
from portvakt.store.database import open_database


@pytest.fixture(params=["sqlite", "postgresql"])
def connect(request):
    """Opens the test's database once more, as another process would."""
    environment = dict(os.environ)
    if request.param == "postgresql":
        environment["PORTVAKT_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    opened = []

    def connect():
        opened.append(open_database(Home.find(), environment))
        return opened[-1]

    yield connect
    for database in opened:
        database.close()


@pytest.fixture
def database(connect):
    return connect()
