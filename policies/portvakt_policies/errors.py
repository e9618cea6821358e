"""One error root. A message names the cause and the reader's next step."""

from typing import ClassVar


class PortvaktError(Exception):
    code: ClassVar[str] = "failed"

    def __init__(self, message: str, *, quoted: str = "", rule: str = "") -> None:
        super().__init__(message)
        self.quoted = quoted
        """Text that others wrote, such as file lines or a server's answer. It is shown fenced."""
        self.rule = rule
        """The rule or guard to name in the audit record."""


class InvalidError(PortvaktError):
    """The arguments are wrong, and the caller can correct them."""

    code = "invalid"


class DeniedError(PortvaktError):
    """The caller may not do this."""

    code = "denied"


class FailedError(PortvaktError):
    """The call was allowed, did not work, and certainly had no effect."""


class UnavailableError(FailedError):
    """A back end cannot be reached just now. A staged or approved action is tried again later."""


class UnknownOutcomeError(PortvaktError):
    """The effect may or may not have happened, so it must not be repeated blindly."""

    code = "unknown"


class SetupError(PortvaktError):
    """The policy, a setting or the installation is wrong, and the operator has to fix it."""
