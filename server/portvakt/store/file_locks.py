"""Locks between processes on one machine: one byte each of an empty file."""

import os
import sys
from functools import cache
from pathlib import Path


@cache
def _descriptor(path: Path) -> int:
    # Never closed: on POSIX, closing any descriptor of a file drops all the process's locks on it.
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


if sys.platform == "win32":
    import msvcrt

    def _change(path: Path, number: int, take: bool) -> None:
        os.lseek(_descriptor(path), number % 2**31, os.SEEK_SET)
        msvcrt.locking(_descriptor(path), msvcrt.LK_NBLCK if take else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _change(path: Path, number: int, take: bool) -> None:
        command = fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN
        fcntl.lockf(_descriptor(path), command, 1, number)


def try_lock(path: Path, number: int) -> bool:
    _descriptor(path)  # A file that cannot be opened is a fault, not a lock that is taken.
    try:
        _change(path, number, take=True)
    except (BlockingIOError, PermissionError):
        return False
    return True


def unlock(path: Path, number: int) -> None:
    _change(path, number, take=False)
