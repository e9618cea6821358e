"""Reading and changing real paths. Nothing here follows a link."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from portvakt_policies.errors import FailedError, InvalidError, PortvaktError
from portvakt_tools.files import system
from portvakt_tools.files.places import Place

ABSENT = "absent"
FOLDER = "folder"
_SAMPLE_BYTES = 65536
_BUSY_PAUSES = (0.02, 0.05, 0.1, 0.3)
_NEXT_STEPS = {
    errno.ENOENT: "Check the name with list_directory or search_files.",
    errno.ENOTDIR: "Part of the path is a file where a folder is needed.",
    errno.ELOOP: "The path is a link that leads nowhere, or it changed just now.",
    errno.EXDEV: "A move cannot cross drives: write a copy and delete the original.",
    errno.ENOSPC: "The user has to free some space.",
    errno.EACCES: "It may be read-only, or open in another program.",
    errno.EPERM: "It may be read-only, or open in another program.",
    errno.ENAMETOOLONG: "Use a shorter name.",
}


class Stored(NamedTuple):
    data: bytes
    """Only the beginning, if the file is over the limit."""
    status: os.stat_result
    whole: bool

    def state(self) -> str:
        if self.whole:
            return content_key(self.data)
        return f"large:{self.status.st_size}:{self.status.st_mtime_ns}"


class Access(NamedTuple):
    mode: int
    user: int
    group: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Access":
        return cls(status.st_mode, status.st_uid, status.st_gid)


def content_key(data: bytes) -> str:
    return "file:" + hashlib.sha256(data).hexdigest()


def explain(error: OSError, subject: object) -> PortvaktError:
    advice = _NEXT_STEPS.get(error.errno or 0, "")
    return FailedError(f"{subject}: {error.strerror or 'The system refused'}. {advice}".strip())


@contextmanager
def explained(subject: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise explain(error, subject) from None


def load(place: Place, limit: int, sample: int = _SAMPLE_BYTES, *, end: bool = False) -> Stored:
    """A regular file. Of one over the limit, a sample from its beginning or its end."""
    try:
        fd = system.open_file(place.real)
        try:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                raise not_a_file(place, status)
            place.refuse_hard_link(status)
            whole = status.st_size <= limit
            wanted = status.st_size if whole else min(sample, status.st_size)
            if end:
                os.lseek(fd, status.st_size - wanted, os.SEEK_SET)
            data = os.read(fd, wanted)
            while len(data) < wanted and (more := os.read(fd, wanted - len(data))):
                data += more
            return Stored(data, status, whole)
        finally:
            os.close(fd)
    except OSError as error:
        raise explain(error, place) from None


def not_a_file(place: Place, status: os.stat_result) -> InvalidError:
    if stat.S_ISDIR(status.st_mode):
        return InvalidError(f"{place} is a folder, not a file. list_directory shows what it holds.")
    return InvalidError(f"{place} is not a regular file, but a pipe, socket, device or link.")


def status_of(real: str) -> os.stat_result | None:
    try:
        with system.held_entry(real) as entry:
            return entry.status() if entry.name else os.stat(real)
    except FileNotFoundError:
        return None


class Found(NamedTuple):
    state: str
    """Equal for equal content, in any process."""
    status: os.stat_result | None = None
    stored: Stored | None = None


def inspect(place: Place, limit: int) -> Found:
    status = status_of(place.real)
    if status is None:
        return Found(ABSENT)
    if stat.S_ISDIR(status.st_mode):
        return Found(FOLDER, status)
    if stat.S_ISLNK(status.st_mode):
        with system.held_entry(place.real) as entry:
            return Found("link:" + os.readlink(entry.name, dir_fd=entry.dir_fd), status)
    stored = load(place, limit)
    return Found(stored.state(), stored.status, stored)


def missing_folders(real: str) -> list[str]:
    """This folder and those above it that do not exist, outermost first."""
    missing = []
    while not os.path.lexists(real) and real != os.path.dirname(real):
        missing.append(real)
        real = os.path.dirname(real)
    return missing[::-1]


def make_folder(real: str, mode: int = 0o777) -> None:
    with system.held_entry(real) as entry:
        os.mkdir(entry.name, mode, dir_fd=entry.dir_fd)


@contextmanager
def new_folders(folders: Sequence[str]) -> Iterator[None]:
    """Make the folders, and remove them again if what follows fails."""
    made = []
    try:
        for folder in folders:
            with suppress(FileExistsError):
                make_folder(folder)
                made.append(folder)
        yield
    except BaseException:
        remove_empty_folders(made)
        raise


def remove_empty_folders(folders: Sequence[str]) -> None:
    for folder in reversed(folders):
        with suppress(OSError), system.held_entry(folder) as entry:
            os.rmdir(entry.name, dir_fd=entry.dir_fd)


def _temporary(entry: system.Entry) -> system.Entry:
    # Changes to one path hold a lock, so the name can be fixed, and found again after a crash.
    digest = hashlib.sha256(os.fsencode(entry.name)).hexdigest()[:16]
    return entry.beside(f".portvakt-{digest}.tmp")


def remove_leftover(real: str) -> None:
    with suppress(OSError), system.held_entry(real) as entry:
        os.unlink(_temporary(entry).name, dir_fd=entry.dir_fd)


def write(real: str, data: bytes, over: os.stat_result | None, access: Access | None) -> None:
    """Put a whole file in place in one step, if the path still holds what `over` describes."""
    with system.held_entry(real) as entry:
        temporary = _temporary(entry)
        with suppress(FileNotFoundError):
            os.unlink(temporary.name, dir_fd=entry.dir_fd)
        fd = os.open(temporary.name, system.CREATE, 0o600 if access else 0o666, dir_fd=entry.dir_fd)
        try:
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(fd, rest) :]
                if access:
                    owner = (access.user, access.group)
                    system.copy_access(fd, access.mode, owner, real if over else None)
                os.fsync(fd)
            finally:
                os.close(fd)
            if over is None:
                system.rename_without_replacing(temporary, entry)
            else:
                _replace(temporary, entry, over)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary.name, dir_fd=entry.dir_fd)
            raise


def _replace(new: system.Entry, old: system.Entry, expected: os.stat_result) -> None:
    # On Windows, an editor or a virus scanner often holds the file for a moment.
    for pause in (*_BUSY_PAUSES, None):
        _require_unchanged(old, expected)
        try:
            os.replace(new.name, old.name, src_dir_fd=new.dir_fd, dst_dir_fd=old.dir_fd)
            return
        except PermissionError:
            if pause is None:
                raise
            time.sleep(pause)


def _require_unchanged(entry: system.Entry, expected: os.stat_result) -> None:
    now = entry.status()
    if now is None or any(
        getattr(now, field) != getattr(expected, field)
        for field in ("st_ino", "st_size", "st_mtime_ns")
    ):
        raise FailedError(
            "Another program changed the file just now, so it was left alone. Read it again."
        )


def set_modified(real: str, nanoseconds: int) -> None:
    """Where the drive allows it: the content is back either way."""
    with suppress(OSError, NotImplementedError), system.held_entry(real) as entry:
        times = (time.time_ns(), nanoseconds)
        os.utime(entry.name, ns=times, dir_fd=entry.dir_fd, follow_symlinks=os.name == "nt")


def remove(real: str, expected: os.stat_result) -> None:
    with system.held_entry(real) as entry:
        _require_unchanged(entry, expected)
        unlink = os.rmdir if stat.S_ISDIR(expected.st_mode) else os.unlink
        unlink(entry.name, dir_fd=entry.dir_fd)


def make_link(real: str, target: str) -> None:
    with system.held_entry(real) as entry:
        os.symlink(target, entry.name, dir_fd=entry.dir_fd)


def move(source: str, destination: str) -> None:
    with system.held_entry(source) as old, system.held_entry(destination) as new:
        if is_respelling(source, destination):
            os.rename(old.name, new.name, src_dir_fd=old.dir_fd, dst_dir_fd=new.dir_fd)
        else:
            system.rename_without_replacing(old, new)


def is_respelling(source: str, destination: str) -> bool:
    """A change of letter case, on a disk where the new name already finds the old file."""
    if source == destination or source.casefold() != destination.casefold():
        return False
    folder, name = os.path.split(destination)
    return os.path.lexists(destination) and name not in os.listdir(folder)
