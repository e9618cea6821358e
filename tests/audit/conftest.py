import pytest

from tests.audit.support import open_log


@pytest.fixture
def log(isolated):
    opened = open_log()
    yield opened
    opened.database.close()
