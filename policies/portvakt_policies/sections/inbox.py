"""The `[inbox]` table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from portvakt_policies.section import Duration, Section, VariableName

_Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]


class Inbox(Section):
    host: _Line | None = Field(
        default=None, description="The IMAP server. Without one there are no tools to read mail."
    )
    port: int | None = Field(
        default=None, ge=1, le=65535, description="By default 993 for `tls`, and otherwise 143."
    )
    security: Literal["tls", "starttls", "unsafe-plaintext"] = Field(
        default="tls", description="How the password and the mail are protected on their way."
    )
    ca_file: str | None = Field(
        default=None,
        description="The absolute path of PEM certificates to trust instead of the system's.",
    )
    user: _Line | None = Field(default=None, description="The name to log in with.")
    password_env: VariableName = Field(
        default="PORTVAKT_IMAP_PASSWORD",
        description="The environment variable that holds the password.",
    )
    folders: tuple[_Line, ...] = Field(
        default=("INBOX",),
        min_length=1,
        description="The folders that may be read. The first is the default.",
    )
    timeout: Duration = Field(default=30, gt=0, description="The longest that one call may take.")
    max_bytes: int = Field(
        default=10_000_000,
        ge=1000,
        le=50_000_000,
        description="How much of a message is read, attachments included.",
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.host is None) != (self.user is None):
            raise ValueError("give both host and user, or neither")
        return self
