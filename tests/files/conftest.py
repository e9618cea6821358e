import pytest

from tests.files.desk import Desk


@pytest.fixture
def root(tmp_path):
    (tmp_path / "a").mkdir()
    return tmp_path / "a"


@pytest.fixture
def desk(root):
    return Desk(root)
