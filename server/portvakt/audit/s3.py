"""S3-compatible storage, where Object Lock keeps each batch from being changed or deleted."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import md5
from typing import Any

from portvakt.audit.errors import ShippingError
from portvakt.audit.notes import to_base64
from portvakt_policies.sections.audit import S3


class LockedBucket:
    def __init__(self, settings: S3, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._environment = environment
        place = f"s3://{settings.bucket}/{settings.prefix}"
        self.name = f"{place} at {settings.endpoint}" if settings.endpoint else place

    def is_lost(self) -> bool:
        return False  # The server needs no right to list or read the bucket.

    def send(self, log_name: str, start: int, end: int, batch: bytes) -> None:
        settings = self._settings
        try:
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError as error:
            raise ShippingError("Shipping to S3 needs `pip install 'portvakt[s3]'`.") from error
        token = self._environment.get(settings.session_token_env) or None
        credentials = self._secret(settings.access_key_env), self._secret(settings.secret_key_env)
        try:
            stored = _client(settings.endpoint, settings.region, *credentials, token).put_object(
                Bucket=settings.bucket,
                Key=f"{settings.prefix}{log_name}/{start:012}-{end:012}.jsonl",
                Body=batch,
                ContentType="application/x-ndjson",
                ContentMD5=to_base64(md5(batch, usedforsecurity=False).digest()),
                ObjectLockMode=settings.mode.upper(),
                ObjectLockRetainUntilDate=datetime.now(UTC) + timedelta(seconds=settings.retain),
            )
        except (BotoCoreError, ClientError, ValueError) as error:
            raise ShippingError(f"Cannot ship to {self.name}: {error}.") from error
        # Some stores ignore the lock. They cannot hold one without versions.
        if stored.get("VersionId") in (None, "null"):
            raise ShippingError(f"{self.name} keeps no versions. Use a bucket with Object Lock.")

    def _secret(self, name: str) -> str:
        if not self._environment.get(name):
            raise ShippingError(f"Set {name}, which shipping to {self.name} needs.")
        return self._environment[name]


@lru_cache(maxsize=2)
def _client(endpoint: str | None, region: str, key: str, secret: str, token: str | None) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=5,
        read_timeout=30,
        retries={"total_max_attempts": 1},
        request_checksum_calculation="when_required",
    )
    session = boto3.Session(key, secret, token, region)
    return session.client("s3", endpoint_url=endpoint, config=config)
