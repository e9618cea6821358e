"""The store and the log, for commands and applications that serve no calls."""

import getpass
import os
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Self

from portvakt.home import Home
from portvakt.store.database import T, Transaction, open_database

if TYPE_CHECKING:
    from portvakt.audit.log import AuditLog


class State:
    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self.environment = environment
        self.home = Home.find(environment)
        self.database = open_database(self.home, environment)

    @cached_property
    def log(self) -> "AuditLog":
        from portvakt.audit.log import AuditLog

        log = AuditLog(self.database, self.home, self.environment)
        log.check()
        return log

    def read(self, work: Callable[[Transaction], T]) -> T:
        return self.database.read(work)

    def change(self, work: Callable[[Transaction], T]) -> T:
        """Commit `work` with its records, synced."""
        result = self.log.transact(work)
        self.log.keep_checkpoint()
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()


def os_user() -> str:
    if sys.platform != "win32":
        import pwd

        # Not from the environment: hosts pass little of it, and one user must get one name.
        try:
            return pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            return f"uid-{os.getuid()}"
    return getpass.getuser()
