import asyncio
import base64
import hmac
import json
import time

import pytest
from pydantic import ValidationError

from portvakt import webhooks
from portvakt.anomalies.alerts import Alert, prune, raise_alerts
from portvakt_policies.errors import SetupError
from portvakt_policies.sections.webhook import Webhook
from tests.anomalies.receiver import SECRET, Receiver

ENVIRONMENT = {"PORTVAKT_WEBHOOK_SECRET": SECRET}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def webhook(receiver):
    return Webhook(url=receiver.url)


def queue(database, webhook, **payload):
    database.write(lambda tx: webhooks.queue(tx, webhook, "test.event", payload), sync=False)


def deliver(database, webhook):
    return webhooks.deliver(database, webhook, ENVIRONMENT)


def waits(database):
    return database.read(
        lambda tx: [at - tx.now for (at,) in tx.rows("SELECT due FROM webhook_queue")]
    )


def let_time_pass(database, seconds=10**6):
    database.write(lambda tx: tx.run("UPDATE webhook_queue SET due = due - ?", [seconds]))


def test_the_signature_matches_the_standard_webhooks_example():
    key = webhooks.signing_key(
        Webhook(), {"PORTVAKT_WEBHOOK_SECRET": "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"}
    )
    signed = webhooks.signature(
        key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", '{"test": 2432232314}'
    )
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_an_alert_arrives_signed_and_once(database, receiver, webhook):
    found = [Alert("new_tool", "New.", {"calls_seen": 3}), Alert("rate_spike", "", repeat=True)]
    database.write(lambda tx: raise_alerts(tx, webhook, "c1", "clerk", "søk", found))
    assert [await deliver(database, webhook) for _ in range(2)] == [1, 0]
    ((_, headers, body),) = receiver.requests
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(b"secret" * 6, signed, "sha256")
    assert headers["webhook-signature"] == "v1," + base64.b64encode(digest).decode()
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 300
    event = json.loads(body)
    assert (event["type"], event["data"]["call"]) == ("alert.raised", "c1")
    assert (event["data"]["tool"], event["data"]["evidence"]) == ("søk", {"calls_seen": 3})
    assert waits(database) == []


@pytest.mark.parametrize("status", [307, 404, 500])
async def test_a_failure_is_retried_under_the_same_id(database, receiver, webhook, status):
    queue(database, webhook)
    receiver.status = status
    assert await deliver(database, webhook) == 0
    receiver.status = 200
    let_time_pass(database)
    assert await deliver(database, webhook) == 1
    assert [path for path, _, _ in receiver.requests] == ["/hook", "/hook"]
    assert len({headers["webhook-id"] for _, headers, _ in receiver.requests}) == 1


async def test_retries_back_off_and_end(database, receiver, webhook, caplog):
    queue(database, webhook)
    receiver.status = 503
    for wait in webhooks.RETRY_SECONDS:
        await deliver(database, webhook)
        assert wait - 20 < waits(database)[0] <= wait
        if wait > 100:
            await deliver(database, webhook)
        let_time_pass(database)
    await deliver(database, webhook)
    assert (len(receiver.requests), waits(database)) == (len(webhooks.RETRY_SECONDS) + 1, [])
    assert "for the last time" in caplog.text


async def test_a_silent_or_absent_receiver_loses_nothing(database, caplog):
    with Receiver() as receiver:
        webhook = Webhook(url=receiver.url + "?key=private", timeout=0.2)
        receiver.answering.clear()
        queue(database, webhook)
        assert await deliver(database, webhook) == 0
    let_time_pass(database)
    assert await deliver(database, webhook) == 0
    assert len(waits(database)) == 1
    ours = [record.getMessage() for record in caplog.records if record.name == webhooks.__name__]
    assert "TimeoutError" in ours[0]
    assert "ConnectError" in ours[1]
    assert "private" not in caplog.text


async def test_several_senders_send_each_event_once(connect, receiver, webhook):
    databases = [connect() for _ in range(3)]
    for n in range(100):
        queue(databases[0], webhook, n=n)
    await asyncio.gather(*(deliver(database, webhook) for database in databases))
    assert sorted(json.loads(body)["data"]["n"] for *_, body in receiver.requests) == [*range(100)]


async def test_another_sender_takes_over_from_one_that_died(database, receiver, webhook):
    queue(database, webhook)
    receiver.answering.clear()
    dying = asyncio.create_task(deliver(database, webhook))
    while not receiver.requests:
        await asyncio.sleep(0.01)
    dying.cancel()
    await asyncio.wait([dying])
    receiver.answering.set()
    assert await deliver(database, webhook) == 0
    let_time_pass(database, webhooks.CLAIM_SECONDS)
    assert await deliver(database, webhook) == 1


async def test_events_go_only_to_their_own_policys_address(database, receiver, webhook):
    queue(database, Webhook(url=receiver.url + "/other"))
    queue(database, Webhook())
    assert (await deliver(database, webhook), len(waits(database))) == (0, 1)


@pytest.mark.parametrize("secret", ["", "c2hvcnQ=", "not base64, though it is long enough", "blå"])
async def test_nothing_is_sent_without_a_good_secret(database, receiver, webhook, secret):
    queue(database, webhook)
    with pytest.raises(SetupError, match="PORTVAKT_WEBHOOK_SECRET"):
        await webhooks.deliver(database, webhook, {"PORTVAKT_WEBHOOK_SECRET": secret})
    assert (receiver.requests, len(waits(database))) == ([], 1)


async def test_a_huge_event_keeps_its_short_fields(database, receiver, webhook):
    queue(database, webhook, call="c1", preview="x" * 10**6)
    await deliver(database, webhook)
    event = json.loads(receiver.requests[0][2])
    assert (event["truncated"], event["data"]) == (True, {"call": "c1"})


def test_the_queue_is_bounded(database, webhook, monkeypatch):
    monkeypatch.setattr(webhooks, "MAX_QUEUED", 5)
    for _ in range(9):
        queue(database, webhook)
    database.write(prune)
    assert len(waits(database)) == 5


@pytest.mark.parametrize(
    "url",
    [
        "",
        "shop.example/hook",
        "ftp://shop.example",
        "http://shop.example/hook",
        "https://kari:secret@shop.example",
        "https://shop.example:port",
        "https://shop.example/\r\nhost: x",
    ],
)
def test_a_bad_address_is_refused_by_the_policy(url):
    with pytest.raises(ValidationError):
        Webhook(url=url)


def test_plain_http_to_another_machine_has_to_be_asked_for():
    assert Webhook(url="http://shop.example/hook", unsafe_plain_http=True).url
