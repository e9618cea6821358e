"""How a check of the log fails."""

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
