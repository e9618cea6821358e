"""Signed, retried posts to the operator's application (https://www.standardwebhooks.com).

An event is queued in the transaction that causes it, and is sent at least once.
"""

import base64
import functools
import hashlib
import hmac
import json
import logging
import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from portvakt.store.database import Database, Transaction
from portvakt.version import __version__
from portvakt_policies.errors import SetupError
from portvakt_policies.vocabulary import Json

if TYPE_CHECKING:
    import ssl

    import httpx2

    from portvakt_policies.sections.webhook import Webhook

RETRY_SECONDS = (1, 5, 30, 120, 600, 1800, 3600, 7200, 18000, 36000, 86400, 86400)
CLAIM_SECONDS = 60
"""Longer than any timeout. If a sender dies, another takes over after this."""
BATCH = 32
MAX_QUEUED = 10_000
MAX_BODY_BYTES = 64 * 1024
KEEP_SECONDS = 7 * 86400
_MIN_KEY_BYTES = 24

_log = logging.getLogger(__name__)


class _Message(NamedTuple):
    id: str
    body: str
    failures: int


def queue(tx: Transaction, webhook: "Webhook", event: str, payload: Json) -> None:
    if webhook.url is None:
        return
    stamp = datetime.fromtimestamp(tx.now, UTC).isoformat(timespec="milliseconds")
    envelope = {"version": 1, "type": event, "timestamp": stamp}
    body = json.dumps({**envelope, "data": payload})
    if len(body) > MAX_BODY_BYTES:
        # The receiver still learns of the event, and has the ids to ask for the rest.
        short = {name: value for name, value in payload.items() if len(json.dumps(value)) <= 1024}
        body = json.dumps({**envelope, "truncated": True, "data": short})
    tx.run(
        "INSERT INTO webhook_queue VALUES (?, ?, ?, ?, ?, 0)",
        (f"msg_{os.urandom(16).hex()}", _target(webhook.url), body, tx.now, tx.now),
    )


def prune(tx: Transaction) -> None:
    """Bound the queue when nothing takes from it."""
    dropped = tx.run(
        "DELETE FROM webhook_queue WHERE queued < ? OR queued <= "
        "(SELECT queued FROM webhook_queue ORDER BY queued DESC LIMIT 1 OFFSET ?)",
        (tx.now - KEEP_SECONDS, MAX_QUEUED),
    )
    if dropped:
        _log.error("Dropped %d webhook events that were never delivered.", dropped)


def signing_key(webhook: "Webhook", environment: Mapping[str, str]) -> bytes:
    """Raises SetupError without a good secret, so a server can check this as it starts."""
    secret = environment.get(webhook.secret_variable, "").strip()
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _MIN_KEY_BYTES:
        raise SetupError(
            f"The webhook needs a signing secret of at least {_MIN_KEY_BYTES} bytes, in base64. "
            f"Set {webhook.secret_variable} to the output of `openssl rand -base64 32`."
        )
    return key


def signature(key: bytes, message_id: str, timestamp: str, body: str) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


async def deliver(database: Database, webhook: "Webhook", environment: Mapping[str, str]) -> int:
    """Send what is due, and return how many events arrived. Waits for the receiver's answers."""
    from anyio import to_thread

    if (url := webhook.url) is None:
        return 0
    key = signing_key(webhook, environment)
    delivered = 0
    while messages := await to_thread.run_sync(_claim, database, _target(url)):
        faults = await _post_all(url, key, webhook.timeout, messages)
        await to_thread.run_sync(database.write, functools.partial(_settle, faults))
        delivered += sum(fault is None for fault in faults.values())
        if any(faults.values()):
            break
    return delivered


def _target(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()


def _claim(database: Database, target: str) -> list[_Message]:
    def due(tx: Transaction) -> list[_Message]:
        rows = tx.rows(
            "SELECT id, body, attempts FROM webhook_queue WHERE target = ? AND due <= ? "
            "ORDER BY due LIMIT ?",
            (target, tx.now, BATCH),
        )
        return [_Message(*row) for row in rows]

    def claim(tx: Transaction) -> list[_Message]:
        messages = due(tx)
        tx.run_many(
            "UPDATE webhook_queue SET due = ? WHERE id = ?",
            [(tx.now + CLAIM_SECONDS, message.id) for message in messages],
        )
        return messages

    # An idle queue never takes the write lock.
    return database.write(claim, sync=False) if database.read(due) else []


async def _post_all(
    url: str, key: bytes, timeout: float, messages: list[_Message]
) -> dict[_Message, str | None]:
    import anyio

    faults: dict[_Message, str | None] = {}
    client = await anyio.to_thread.run_sync(_client)

    import httpx2

    async def post(message: _Message) -> None:
        timestamp = str(int(time.time()))
        headers = {
            "content-type": "application/json",
            "user-agent": f"portvakt/{__version__}",
            "webhook-id": message.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": signature(key, message.id, timestamp, message.body),
        }
        try:
            # One deadline for the whole exchange, and the answer's body is never read.
            with anyio.fail_after(timeout):
                async with client.stream(
                    "POST", url, content=message.body, headers=headers
                ) as reply:
                    faults[message] = None if reply.is_success else f"HTTP {reply.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            faults[message] = type(error).__name__  # Its text may quote a secret address.

    async with client, anyio.create_task_group() as tasks:
        for message in messages:
            tasks.start_soon(post, message)
    return faults


def _client() -> "httpx2.AsyncClient":
    """Slow the first time, so it is called in a thread."""
    import httpx2

    return httpx2.AsyncClient(verify=_tls(), follow_redirects=False, trust_env=False, timeout=None)


@functools.cache
def _tls() -> "ssl.SSLContext":
    import httpx2

    return httpx2.create_ssl_context()


def _settle(faults: Mapping[_Message, str | None], tx: Transaction) -> None:
    for message, fault in faults.items():
        if fault and message.failures < len(RETRY_SECONDS):
            wait = RETRY_SECONDS[message.failures]
            _log.warning("Webhook %s failed (%s). Trying again in %d s.", message.id, fault, wait)
            tx.run(
                "UPDATE webhook_queue SET due = ?, attempts = ? WHERE id = ?",
                (tx.now + wait, message.failures + 1, message.id),
            )
            continue
        if fault:
            _log.error("Webhook %s failed (%s) for the last time.", message.id, fault)
        tx.run("DELETE FROM webhook_queue WHERE id = ?", (message.id,))
