"""How a check of the log fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from portvakt_policies.errors import PortvaktError


class VerificationError(PortvaktError):
    """A log, checkpoint or proof is malformed, or is not what was signed."""


class UnknownKeyError(VerificationError):
    """No trusted key has signed it."""


class DamagedLogError(PortvaktError):
    """The stored log must not be extended."""

    def __init__(self, cause: VerificationError) -> None:
        super().__init__(
            f"The audit log is damaged. {cause} Restore it, or run `portvakt audit recover`, "
            "which keeps the evidence and starts a new log.",
            rule="audit",
        )


@contextmanager
def as_damage() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise DamagedLogError(VerificationError("A record is not text.")) from error
    except VerificationError as error:
        raise DamagedLogError(error) from error


class ShippingError(PortvaktError):
    """A copy could not be sent. Nothing is lost, and the next try resumes."""
