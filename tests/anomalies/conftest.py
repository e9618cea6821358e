import pytest

from portvakt.home import Home
from portvakt.store.database import open_database


@pytest.fixture(params=["sqlite", "postgresql"])
def connect(request, isolated, monkeypatch):
    """Opens the test's database once more, as another process would."""
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
        monkeypatch.setenv("PORTVAKT_DATABASE_URL", url)
    opened = []

    def connect():
        opened.append(open_database(Home.find()))
        return opened[-1]

    yield connect
    for database in opened:
        database.close()


@pytest.fixture
def database(connect):
    return connect()
