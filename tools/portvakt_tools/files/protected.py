"""Files that no tool may reach, whatever the folders, and whatever name they go by."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress

from portvakt_policies.errors import SetupError
from portvakt_tools.contract import Supplies
from portvakt_tools.customers.location import named_database

_SQLITE_ENDINGS = ("", "-wal", "-shm", "-journal")
_CLOCK_GRAIN = 2
"""Seconds by which a drive's times can trail the clock."""


def _paths(supplies: Supplies) -> Iterator[str]:
    yield from map(os.fspath, (*supplies.protected, supplies.storage))
    # The file holds every customer, and a session may see only its own.
    with suppress(SetupError):  # The customer tools report a URL that names nothing.
        shop = named_database(supplies.policy.customers, supplies.environment)
        if shop and shop.path:
            yield from (f"{shop.path}{ending}" for ending in _SQLITE_ENDINGS)


class Protected:
    def __init__(self, supplies: Supplies) -> None:
        forms = (os.path.abspath, os.path.realpath)
        self.paths = tuple({form(path): None for path in _paths(supplies) for form in forms})
        self._linked: tuple[float, set[tuple[int, int]]] = (0, set())

    def has_hard_link(self, status: os.stat_result) -> bool:
        """Whether this is a protected file under another name."""
        if status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
            return False
        # Package managers link files by the thousand, so one look serves for all older links.
        # A new link sets the change time, which Windows does not report.
        looked, identities = self._linked
        if os.name == "nt" or status.st_ctime > looked - _CLOCK_GRAIN:
            self._linked = _, identities = time.time(), set(self._identities())
        return (status.st_dev, status.st_ino) in identities

    def _identities(self) -> Iterator[tuple[int, int]]:
        for top in self.paths:
            below = (os.path.join(at, name) for at, _, names in os.walk(top) for name in names)
            for path in (top, *below):
                with suppress(OSError):
                    status = os.stat(path)
                    yield status.st_dev, status.st_ino
