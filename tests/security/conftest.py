import os
import shutil

import pytest

from tests.security.stage import Stage
from tests.support.dovecot import Dovecot


@pytest.fixture(scope="package")
def imap():
    """Without Dovecot, outside CI, the two mail-reading tools are left out."""
    if not (shutil.which("dovecot") or os.environ.get("CI")):
        yield None
        return
    server = Dovecot()
    yield server
    server.stop()


@pytest.fixture
def stage(tmp_path, imap):
    with Stage(tmp_path, imap) as stage:
        yield stage


@pytest.fixture(scope="module")
def shared_stage(tmp_path_factory, imap):
    with Stage(tmp_path_factory.mktemp("stage"), imap) as stage:
        yield stage
