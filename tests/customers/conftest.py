import re
import shutil

import pytest

from tests.customers.desk import EXAMPLES, Desk, postgres_shop, sample_copy, sql, supplies
from tests.support.needs import outside_data


@pytest.fixture
async def open_desk(tmp_path, anyio_backend):
    desks = []

    def open_one(url=None, environment=None, **tables):
        desks.append(Desk(supplies(tmp_path, url, environment, **tables)))
        desks[-1].owner = url
        return desks[-1]

    yield open_one
    for desk in desks:
        for tool in desk.tools.values():
            await tool.close()


@pytest.fixture(scope="session")
def shared_postgres_shop(postgres):
    return postgres_shop(postgres)[0]


@pytest.fixture
def postgres_urls(shared_postgres_shop):
    """The example shop, reset: that is quicker than a new database."""
    script = (EXAMPLES / "shop-postgres.sql").read_text(encoding="utf-8")
    sql(shared_postgres_shop, f"DROP TABLE refunds, orders, customers; {script}")
    return shared_postgres_shop, shared_postgres_shop.replace("postgres@", "portvakt_shop@")


@pytest.fixture
def postgres_desk(open_desk, postgres_urls):
    desk = open_desk(postgres_urls[1], extends=EXAMPLES / "shop-postgres.toml")
    desk.owner = postgres_urls[0]
    return desk


@pytest.fixture(params=["sqlite", "postgres"])
def desk(request, open_desk, tmp_path):
    """A writable shop. Customer 1 has order 1003, of 349.00, and customer 2 has order 2003."""
    if request.param == "sqlite":
        return open_desk(sample_copy(tmp_path))
    return request.getfixturevalue("postgres_desk")


@pytest.fixture(scope="session")
def chinook_postgres(postgres):
    script = outside_data("customers/Chinook_PostgreSql.sql").read_text(encoding="utf-8-sig")
    url = postgres.new_database()
    sql(url, re.split(r"\\c chinook;?", script)[1])
    return url


@pytest.fixture(params=["chinook.toml", "chinook-postgres.toml"])
def chinook(request, tmp_path):
    """A URL and its example policy."""
    if "postgres" in request.param:
        return request.getfixturevalue("chinook_postgres"), EXAMPLES / request.param
    copy = shutil.copyfile(outside_data("customers/Chinook_Sqlite.sqlite"), tmp_path / "c.sqlite")
    return f"sqlite:///{copy}", EXAMPLES / request.param
