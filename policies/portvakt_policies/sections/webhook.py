"""The `[webhook]` table."""

from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from portvakt_policies.section import Duration, Section, VariableName


class Webhook(Section):
    url: str | None = Field(
        default=None, max_length=2000, description="Where events are posted. With none, none are."
    )
    secret_variable: VariableName = Field(
        default="PORTVAKT_WEBHOOK_SECRET",
        description="The environment variable that holds the signing secret.",
    )
    timeout: Duration = Field(
        default=10, gt=0, le=30, description="How long the receiver has to answer."
    )
    unsafe_plain_http: bool = Field(
        default=False, description="Allow an http:// address on another machine."
    )

    @model_validator(mode="after")
    def _usable_url(self) -> Self:
        if self.url is None:
            return self
        parts = urlsplit(self.url)
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.port == 0
            or " " in self.url
            or not self.url.isprintable()
        ):
            raise ValueError('url is not a web address; write it like "https://example.com/hook"')
        if "@" in parts.netloc:
            raise ValueError("url holds a user name; remove it, and check the signature instead")
        if parts.scheme == "http" and not (self.unsafe_plain_http or _loopback(parts.hostname)):
            raise ValueError("url is not encrypted; use https://, or set unsafe_plain_http = true")
        return self


def _loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
