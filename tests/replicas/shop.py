"""What replicas of one shop have in common. Each has a home of its own."""

import os
from base64 import b64encode

from tests.customers.desk import postgres_shop
from tests.support.server import cli

WHY = {"reason": "The customer asked."}


def shared_environment(postgres):
    """A store with the servers' role, a signing key, and the example shop. Also its owner's URL."""
    store = postgres.new_database()
    cli("database", "setup", env={"PORTVAKT_DATABASE_URL": store})
    owner, role = postgres_shop(postgres)
    # The shop itself would refuse a second payment, and so hide one.
    postgres.sql(owner, "ALTER TABLE refunds DROP CONSTRAINT refunds_portvakt_call_key")
    environment = {
        "PORTVAKT_DATABASE_URL": store.replace("postgres@", "portvakt_server@"),
        "PORTVAKT_SIGNING_KEY": b64encode(os.urandom(32)).decode(),
        "PORTVAKT_CUSTOMERS_URL": role,
    }
    return environment, owner
