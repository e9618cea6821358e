import pytest

from tests.actions.desk import Clock, Office


@pytest.fixture
def office(tmp_path):
    made = Office(tmp_path.resolve())
    yield made
    made.close()


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)
