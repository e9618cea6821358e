"""The `[audit]` table: where copies of the log go."""

import os
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from portvakt_policies.section import Duration, Section, VariableName

_DAY = 86400


class S3(Section):
    bucket: str = Field(min_length=3, description="A bucket that has Object Lock turned on.")
    prefix: str = Field(default="", description="What the name of every object begins with.")
    endpoint: str | None = Field(
        default=None, description="The store's URL, unless it is Amazon's."
    )
    region: str = Field(default="us-east-1", description="The bucket's region.")
    retain: Duration = Field(
        default=365 * _DAY, ge=60, le=36500 * _DAY, description="How long each object is locked."
    )
    mode: Literal["compliance", "governance"] = Field(
        default="compliance",
        description="In governance mode a privileged account can lift the lock.",
    )
    access_key_env: VariableName = Field(
        default="AWS_ACCESS_KEY_ID", description="The variable that holds the access key's id."
    )
    secret_key_env: VariableName = Field(
        default="AWS_SECRET_ACCESS_KEY", description="The variable that holds the secret key."
    )
    session_token_env: VariableName = Field(
        default="AWS_SESSION_TOKEN", description="The variable that holds a session token, if any."
    )

    @field_validator("endpoint")
    @classmethod
    def _encrypted(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
            if not (local or (parts.scheme == "https" and parts.hostname)) or parts.username:
                raise ValueError("write it like https://s3.example.com; http is for loopback only")
        return url


class Audit(Section):
    file: str | None = Field(default=None, description="An append-only file to ship the log to.")
    s3: S3 | None = Field(default=None, description="S3-compatible storage to ship the log to.")
    ship_bodies: bool = Field(
        default=False,
        description="Also ship arguments and other personal data, which then stay there.",
    )

    @field_validator("file")
    @classmethod
    def _absolute(cls, path: str | None) -> str | None:
        if path is not None and ("\0" in path or not os.path.isabs(os.path.expanduser(path))):
            raise ValueError("give the whole path, since hosts start servers in any folder")
        return path

    @property
    def ships(self) -> bool:
        return bool(self.file or self.s3)
