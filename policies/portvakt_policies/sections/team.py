"""The `[team]` table: serving over HTTP."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from portvakt_policies.section import Duration, Section
from portvakt_policies.sections.mail import is_loopback, mail_address


def private_url(url: str) -> str:
    """A web address that nobody on the way can read or change."""
    parts = urlsplit(url)
    plain = url.isascii() and url.isprintable() and not set(url) & set(' "\\#')
    if not plain or not parts.hostname or parts.port == 0 or "@" in parts.netloc:
        raise ValueError('must be a web address, like "https://example.com"')
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(parts.hostname)):
        raise ValueError("must begin with https://, unless it is on loopback")
    return url


def _origin(url: str) -> str:
    """As a browser writes it (RFC 6454, 6.2)."""
    parts = urlsplit(private_url(url))
    if parts.path.strip("/") or parts.query:
        raise ValueError('must have no path, like "https://example.com"')
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual_port)}"


Origin = Annotated[str, AfterValidator(_origin)]
Address = Annotated[str, AfterValidator(mail_address)]
Scope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]


class Tls(Section):
    certificate_file: str = Field(description="The PEM certificate, followed by its chain.")
    key_file: str = Field(description="Its PEM private key, with no passphrase.")


class Oidc(Section):
    issuer: Annotated[str, AfterValidator(private_url)] = Field(
        description="The provider, exactly as it writes itself in `iss`."
    )
    audience: str | None = Field(
        default=None, min_length=1, description="What `aud` must hold. By default PUBLIC_URL/mcp."
    )
    scopes: tuple[Scope, ...] = Field(default=(), description="Scopes that a JWT must carry.")
    agent_claim: str = Field(default="agent", description="The claim that chooses the agent.")
    agents: dict[str, str] = Field(
        default={},
        description="Values of that claim, and the agent for each; the first that fits wins. "
        "With none, the claim is the agent's name.",
    )
    default_agent: str | None = Field(
        default=None, description="The agent when the claim gives none. With none: refused."
    )
    user_claim: str = Field(default="sub", description="The claim that names the user.")
    customer_claim: str | None = Field(
        default=None, description="The claim that binds a customer. With none, none is bound."
    )
    ca_file: str | None = Field(
        default=None, description="The absolute path of a private CA certificate."
    )


class Team(Section):
    public_url: Origin | None = Field(
        default=None, description="Where clients reach the server. Needed off loopback."
    )
    tls: Tls | None = Field(default=None, description="Serve HTTPS with this certificate.")
    behind_proxy: bool = Field(
        default=False, description="A proxy ends TLS, and nothing else can reach this port."
    )
    hosts: tuple[Annotated[str, Field(pattern=r"^([\w.-]+|\[[0-9a-fA-F:]+\])$")], ...] = Field(
        default=(), description="Further names, without a port, that the Host header may hold."
    )
    origins: tuple[Origin, ...] = Field(
        default=(), description="Other sites whose pages may call /mcp from a browser."
    )
    oidc: Oidc | None = Field(default=None, description="Accept JWTs from this provider.")

    max_body_bytes: int = Field(
        default=8 << 20, ge=1024, le=256 << 20, description="The largest request."
    )
    max_connections: int = Field(default=2000, ge=2, description="Open connections, in all.")
    max_open_requests: int = Field(
        default=256, ge=1, description="One session's unanswered requests and open streams."
    )
    requests_per_minute: int = Field(
        default=30_000, ge=1, description="One session's requests to one process."
    )
    read_timeout: Duration = Field(
        default=30, gt=0, description="How long a request's headers, and then its body, may take."
    )
    shutdown_grace: Duration = Field(
        default=20, description="How long running calls get to finish when the server stops."
    )
    log_requests: bool = Field(default=False, description="Log a line for every request.")

    mail_approvers: tuple[Address, ...] = Field(
        default=(), description="Who is mailed about held calls, through [mail.smtp]."
    )
    mail_groups: dict[str, tuple[Address, ...]] = Field(
        default={}, description="Who is mailed instead when a rule names `group:NAME`, by NAME."
    )

    @model_validator(mode="after")
    def _has_audience(self) -> Self:
        if self.oidc and not (self.oidc.audience or self.public_url):
            raise ValueError("oidc needs an audience; set team.oidc.audience or team.public_url")
        return self
