"""A replica that loses PostgreSQL in the middle of a refund."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx2
import pytest

from tests.customers.desk import EXAMPLES, write_policy
from tests.replicas.shop import WHY, shared_environment
from tests.support.http import MODERN, Client, HttpServer
from tests.support.relay import Relay
from tests.support.server import eventually
from tests.support.stripe import FakeStripe


@pytest.fixture(scope="module")
def team(postgres, tmp_path_factory):
    """The first replica reaches the store through a relay, and the second directly."""
    folder = tmp_path_factory.mktemp("team")
    with ExitStack() as stack:
        stripe = stack.enter_context(FakeStripe())
        stripe.pay("pi_1003", 34900)
        stripe.pay("pi_2003", 28900)
        environment, _ = shared_environment(postgres)
        environment |= stripe.environment | {"PORTVAKT_APPROVAL_WAIT": "0"}
        store = environment["PORTVAKT_DATABASE_URL"]
        relay = stack.enter_context(Relay(postgres, store))
        settings = {"refund_hold": 0, "stripe": {"url": stripe.url}}
        policy = write_policy(folder, EXAMPLES / "shop-stripe.toml", customers=settings)

        def replica(home, url):
            env = environment | {"PORTVAKT_HOME": str(folder / home), "PORTVAKT_DATABASE_URL": url}
            return stack.enter_context(HttpServer("--policy", policy, env=env))

        servers = replica("one", relay.url), replica("two", store)
        yield SimpleNamespace(servers=servers, relay=relay, stripe=stripe, store=store)


def clients(team, customer):
    token = team.servers[1].token("billing", customer)
    return [Client(server.url, token, MODERN) for server in team.servers]


def paid(team, payment):
    return [it["amount"] for it in team.stripe.refunds if it["payment_intent"] == payment]


def ready(server):
    return httpx2.get(f"{server.url}/readyz", trust_env=False).is_success


@pytest.fixture(autouse=True)
def mended(team):
    team.relay.mend()
    eventually(lambda: ready(team.servers[0]))


def test_an_outage_refuses_calls_and_service_resumes_by_itself(team):
    one, _ = clients(team, "1")
    team.relay.cut(stay_down=True)
    assert not ready(team.servers[0])
    call = one.frame("tools/call", {"name": "get_customer_profile", "arguments": {}})
    assert one.post(call).status_code == 503
    team.relay.mend()
    assert one.call("get_customer_profile").outcome == "done"


def test_a_refund_whose_commit_reply_is_lost_is_paid_once(team):
    one, _ = clients(team, "1")
    team.relay.lose_commit_reply(after=b"11.11")
    assert one.call("process_refund", order_id=1003, amount="11.11", **WHY).outcome == "done"
    assert team.relay.struck
    assert paid(team, "pi_1003") == [1111]


def test_a_held_refund_that_may_be_stored_is_not_called_refused(team):
    one, two = clients(team, "1")
    team.relay.lose_commit_reply(after=b"222.22", stay_down=True)
    reply = one.call("process_refund", order_id=1003, amount="222.22", **WHY)
    assert "unknown" in reply.text and "check_approval" in reply.text
    assert two.call("check_approval", id=reply.id).outcome == "pending"


def test_a_replica_that_is_cut_off_while_paying_keeps_its_share_and_its_outcome(team, postgres):
    one, two = clients(team, "2")
    on_its_way, arrives = threading.Event(), threading.Event()
    answer, asked = team.stripe.answer, team.stripe.requests

    def slowly(method, *request):
        if method == "POST":
            on_its_way.set()
            arrives.wait(60)
        return answer(method, *request)

    def refund(client, amount):
        return client.call("process_refund", order_id=2003, amount=amount, **WHY)

    def state():
        return postgres.sql(team.store, "SELECT state FROM actions WHERE amount LIKE '90%'")[0][0]

    team.stripe.answer = slowly
    with ThreadPoolExecutor(1) as pool:
        paying = pool.submit(refund, one, 90)
        try:
            assert on_its_way.wait(60)
            before = len(asked)
            team.relay.cut(stay_down=True)
            # The other replica finds the lock free, asks, and is told that nothing was paid.
            eventually(lambda: len(asked) > before)
            assert refund(two, 80).outcome == "pending"
            assert state() == "unknown"
        finally:
            arrives.set()
        assert "Do not repeat it" in paying.result().text
    team.relay.mend()
    eventually(lambda: state() == "done")
    assert paid(team, "pi_2003") == [9000]
