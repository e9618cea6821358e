import pytest

from portvakt.state import State
from tests.console.support import Visitor, mounted
from tests.support.server import start


@pytest.fixture
def state(isolated):
    with State() as state:
        yield state


@pytest.fixture
def app(state):
    return mounted(state)


@pytest.fixture
def kari(app, state):
    return Visitor(app).enter(state)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "Documents"
    folder.mkdir()
    for name in ("a", "b", "c"):
        (folder / f"{name}.txt").write_text(f"{name} as it was\n")
    return folder


@pytest.fixture
def server(isolated, folder):
    with start(folder, "--policy", "full", "--customer", "1") as server:
        yield server
