"""What differs between operating systems.

Confinement rests on one step: open first, then ask the system where the handle really is.
A link swapped in after a path was checked shows up as a different answer.
"""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from portvakt_policies.errors import DeniedError

if sys.platform == "win32":
    import _winapi
    import ctypes
    import msvcrt

    _READ = os.O_RDONLY | os.O_BINARY
    CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_BINARY
    _BACKUP_SEMANTICS = 0x02000000
    _LIST_DIRECTORY = 1
    _SHARE_READ_AND_WRITE = 3

    def _location(fd: int) -> str:
        found = ctypes.create_unicode_buffer(32768)
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(fd))
        if not ctypes.windll.kernel32.GetFinalPathNameByHandleW(handle, found, len(found), 0):
            raise ctypes.WinError()
        return found.value.replace("\\\\?\\UNC\\", "\\\\", 1).removeprefix("\\\\?\\")

    def _open_folder(path: str) -> int:
        # Windows has no dir_fd, but nobody can rename a folder that is held without share-delete.
        handle = _winapi.CreateFile(
            path,
            _LIST_DIRECTORY,
            _SHARE_READ_AND_WRITE,
            0,
            _winapi.OPEN_EXISTING,
            _BACKUP_SEMANTICS,
            0,
        )
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)

else:
    # Without O_NONBLOCK, opening a named pipe waits for a writer.
    _READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL

    def _location(fd: int) -> str:
        if sys.platform == "darwin":
            import fcntl

            return os.fsdecode(fcntl.fcntl(fd, fcntl.F_GETPATH, bytes(1024)).split(b"\0")[0])
        return os.readlink(f"/proc/self/fd/{fd}")

    def _open_folder(path: str) -> int:
        return os.open(path, _READ | os.O_DIRECTORY)


def real_path(path: str) -> str | None:
    """Where an existing path leads, with folders spelt as the disk spells them."""
    try:
        if sys.platform == "linux":
            fd = os.open(
                path, os.O_PATH
            )  # Opens no content, and is five times as fast as realpath.
            try:
                found = _location(fd)
            finally:
                os.close(fd)
            return os.path.realpath(path) if found.endswith(" (deleted)") else found
        if sys.platform == "darwin":
            found = os.path.realpath(path, strict=True)
            folder, name = (found, "") if os.path.isdir(found) else os.path.split(found)
            fd = _open_folder(folder)
            try:
                return os.path.normpath(os.path.join(_location(fd), name))
            finally:
                os.close(fd)
        else:
            return os.path.realpath(path, strict=True)
    except OSError:
        return None


def _swapped() -> DeniedError:
    return DeniedError(
        "Access denied - the path changed while it was being opened. Call again.", rule="folders"
    )


def open_file(real: str) -> int:
    """Open exactly this real path for reading."""
    fd = os.open(real, _READ)
    try:
        found = _location(fd)
        if sys.platform == "win32":
            same = os.path.normcase(found) == os.path.normcase(real)
        else:
            # O_NOFOLLOW vouches for the last name, which an editor's save may just have unlinked.
            same = found == real or os.path.dirname(found) == os.path.dirname(real)
        if not same:
            raise _swapped()
    except BaseException:
        os.close(fd)
        raise
    return fd


class Entry(NamedTuple):
    """A name in a folder that is held open, in the form that `os` functions take."""

    name: str
    dir_fd: int | None

    def status(self) -> os.stat_result | None:
        try:
            return os.stat(self.name, dir_fd=self.dir_fd, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def beside(self, name: str) -> "Entry":
        return Entry(os.path.join(os.path.dirname(self.name), name), self.dir_fd)


@contextmanager
def held_folder(real: str) -> Iterator[int]:
    fd = _open_folder(real)
    try:
        if os.path.normcase(_location(fd)) != os.path.normcase(real):
            raise _swapped()
        yield fd
    finally:
        os.close(fd)


@contextmanager
def held_entry(real: str) -> Iterator[Entry]:
    folder, name = os.path.split(real)
    with held_folder(folder) as fd:
        yield Entry(real, None) if sys.platform == "win32" else Entry(name, fd)


@contextmanager
def scan(real: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    with held_folder(real) as fd, os.scandir(real if sys.platform == "win32" else fd) as entries:
        yield entries


def is_folder(entry: os.DirEntry[str]) -> bool:
    """False for links to folders, junctions included."""
    if sys.platform == "win32":
        if entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
            return False
    return entry.is_dir(follow_symlinks=False)


def created(status: os.stat_result) -> float:
    return float(getattr(status, "st_birthtime", min(status.st_ctime, status.st_mtime)))


def copy_access(fd: int, mode: int, owner: tuple[int, int], like: str | None) -> None:
    """Give a new file the mode, and where allowed the owner and attributes, of an earlier one."""
    if sys.platform != "win32":
        for user in (owner[0], -1):
            with suppress(OSError):
                os.fchown(fd, user, owner[1])
                break
        with suppress(PermissionError):  # FAT drives have no modes.
            os.fchmod(fd, stat.S_IMODE(mode))
    if sys.platform == "linux" and like is not None:
        with suppress(OSError):
            for name in os.listxattr(like, follow_symlinks=False):
                os.setxattr(fd, name, os.getxattr(like, name, follow_symlinks=False))


@cache
def _exclusive_rename() -> tuple[Any, int]:
    import ctypes

    name, flag = ("renameatx_np", 4) if sys.platform == "darwin" else ("renameat2", 1)
    return getattr(ctypes.CDLL(None, use_errno=True), name, None), flag


def rename_without_replacing(source: Entry, destination: Entry) -> None:
    if sys.platform != "win32":  # There, a plain rename never replaces.
        import ctypes

        rename, flag = _exclusive_rename()
        if rename is not None:
            old, new = os.fsencode(source.name), os.fsencode(destination.name)
            if rename(source.dir_fd, old, destination.dir_fd, new, flag) == 0:
                return
            if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
                raise OSError(code, os.strerror(code))
        # Network drives lack the flag.
        if destination.status() is not None:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    os.rename(
        source.name, destination.name, src_dir_fd=source.dir_fd, dst_dir_fd=destination.dir_fd
    )
