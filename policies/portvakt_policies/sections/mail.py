"""The `[mail]` table: outgoing mail."""

import ipaddress
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from portvakt_policies.section import Duration, Section, VariableName

# RFC 5322's dot-atom with RFC 6531's letters. Relays read `%` and `!` as a route to another domain.
_ATOM = r"[\w#$&'*+/=^`{|}~-]+"
_LOCAL_PART = re.compile(rf"{_ATOM}(?:\.{_ATOM})*")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def domain_name(text: str) -> str:
    """A domain as it goes on the wire, so that two spellings compare equal."""
    import idna

    try:
        return idna.encode(text.removesuffix("."), uts46=True).decode("ascii")
    except UnicodeError:
        raise ValueError('must be a domain, like "example.com"') from None


def mail_address(text: str) -> str:
    """Exactly one bare address, with its domain in canonical form."""
    local, _, domain = text.strip(" ").rpartition("@")
    try:
        if len(text) <= 254 and _LOCAL_PART.fullmatch(local):
            return f"{local}@{domain_name(domain)}"
    except ValueError:
        pass
    raise ValueError("must be one plain e-mail address, like kari@example.com")


class Smtp(Section):
    host: str = Field(min_length=1, description="The mail server.")
    port: int | None = Field(
        default=None, ge=1, le=65535, description="By default 587, or 465 for `tls`."
    )
    security: Literal["starttls", "tls", "none"] = Field(
        default="starttls",
        description="How the connection is encrypted. `none` is for loopback only.",
    )
    username: str | None = Field(
        default=None, description="The login name, if the server wants one."
    )
    password_variable: VariableName = Field(
        default="PORTVAKT_SMTP_PASSWORD",
        description="The environment variable that holds the password.",
    )
    ca_file: str | None = Field(
        default=None, description="The absolute path of a private CA certificate."
    )
    timeout: Duration = Field(default=30, gt=0, description="How long to wait for each answer.")

    @property
    def used_port(self) -> int:
        return self.port or {"starttls": 587, "tls": 465, "none": 25}[self.security]

    @model_validator(mode="after")
    def _private_on_the_way(self) -> Self:
        if self.security == "none" and not is_loopback(self.host):
            raise ValueError('security = "none" is for loopback only; use "starttls" or "tls"')
        return self


class Mail(Section):
    sender: Annotated[str, AfterValidator(mail_address)] | None = Field(
        default=None, description="The address that mail comes from. Needed with an SMTP server."
    )
    sender_name: str = Field(
        default="",
        pattern=r"^[^\x00-\x1f]{0,100}$",
        description="The name shown beside that address.",
    )
    allowed_domains: tuple[Annotated[str, AfterValidator(domain_name)], ...] = Field(
        default=(),
        description="The exact domains that send_email may write to. With none: the bound "
        "customer's own address, or example.com on the sample shop.",
    )
    delay: Duration = Field(default=300, description="How long mail waits in the outbox.")
    max_bulk_recipients: int = Field(
        default=1000, ge=1, le=10_000, description="The largest audience of one bulk mail."
    )
    smtp: Smtp | None = Field(
        default=None, description="The mail server. With none, mail goes to a local folder, unsent."
    )

    @model_validator(mode="after")
    def _has_sender(self) -> Self:
        if self.smtp and not self.sender:
            raise ValueError('an SMTP server needs a sender, like sender = "help@example.com"')
        return self
