"""Which paths are on a local disk, and so may be touched without the cost of a thread.

A network drive or a cloud placeholder can hang on any call, even the one that asks what it is.
So only Linux's table of mounts is trusted: elsewhere a placeholder can be in any folder.
"""

import math
import os
import re
import sys
import time
from typing import NamedTuple

from portvakt_tools.files.places import Places, as_prefix

_FRESH_SECONDS = 2
_REMOTE = (
    *("nfs", "cifs", "smb", "fuse", "autofs", "9p", "virtiofs", "vboxsf", "prl_fs", "drvfs"),
    *("ceph", "afs", "coda", "lustre", "gpfs", "beegfs", "gfs", "ocfs"),
)


class _Local(NamedTuple):
    prefixes: tuple[str, ...] = ()
    is_every_folder: bool = False
    expires: float = -math.inf


def mounts() -> dict[str, str]:
    """Each mount point as a prefix, with the type of its file system."""
    with open("/proc/self/mounts", "rb") as table:
        rows = [os.fsdecode(line).split(" ") for line in table]
    return {
        as_prefix(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row[1])): row[2]
        for row in rows
    }


def _is_wholly_local(prefix: str, table: dict[str, str]) -> bool:
    holder = max(filter(prefix.startswith, table), key=len, default=None)
    return holder is not None and not any(
        kind.startswith(_REMOTE) and (point == holder or point.startswith(prefix))
        for point, kind in table.items()
    )


class Drives:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._local = _Local()

    def is_local(self, given: str) -> bool:
        """Judged by the path's text alone."""
        if time.monotonic() > self._local.expires:
            self._local = self._survey()
        path = os.path.expanduser(given) if given.startswith("~/") else given
        if "../" in path + "/":
            return False
        if path.startswith(("/", "~")):
            return (path + "/").startswith(self._local.prefixes)
        return self._local.is_every_folder

    def _survey(self) -> _Local:
        if sys.platform != "linux":
            return _Local(expires=math.inf)
        table = mounts()
        pairs = ((as_prefix(named), as_prefix(real)) for named, real in self._places.seen())
        local = [pair for pair in pairs if all(_is_wholly_local(it, table) for it in pair)]
        return _Local(
            tuple({prefix for pair in local for prefix in pair}),
            len(local) == len(set(self._places.named)),
            time.monotonic() + _FRESH_SECONDS,
        )
