"""`pytest -p tests.support.on_postgres PATHS` runs those tests with the store in PostgreSQL.

Those that open the database's or the key's file, set the clock, or expect an interrupted call to
be settled at once cannot pass.
"""

import os
from base64 import b64encode

import pytest

from portvakt.audit.keys import KEY_VARIABLE
from portvakt.store.database import URL_VARIABLE

KEY = b64encode(os.urandom(32)).decode()


@pytest.fixture(scope="module", autouse=True)
def module_database(postgres):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(URL_VARIABLE, url := postgres.new_database())
        patch.setenv(KEY_VARIABLE, KEY)
        yield url


@pytest.fixture(autouse=True)
def store_in_postgres(request, isolated, module_database, postgres, monkeypatch):
    """A test that uses its module's server has to look into that server's database."""
    fixtures = request.node._fixtureinfo.name2fixturedefs
    shared = {name for name, (*_, last) in fixtures.items() if last.scope == "module"}
    own = shared == {"module_database"}
    monkeypatch.setenv(URL_VARIABLE, postgres.new_database() if own else module_database)
    monkeypatch.setenv(KEY_VARIABLE, KEY)
