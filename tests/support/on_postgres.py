"""`pytest -p tests.support.on_postgres PATHS` runs those tests with the store in PostgreSQL."""

import pytest


@pytest.fixture(autouse=True)
def store_in_postgres(isolated, postgres, monkeypatch):
    monkeypatch.setenv("PORTVAKT_DATABASE_URL", postgres.new_database())
