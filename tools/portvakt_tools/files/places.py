"""From the path that an agent names to a real path inside the allowed folders."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from types import ModuleType
from typing import NamedTuple

from portvakt_policies.errors import DeniedError, InvalidError
from portvakt_policies.patterns import path_matches
from portvakt_tools.contract import Supplies
from portvakt_tools.files import credentials, system
from portvakt_tools.files.protected import Protected

MAX_PATH_DEPTH = 256
NO_FOLDER = (
    "No folder is allowed yet. The user can add one by starting the server as "
    "`portvakt serve FOLDER`, or with `folders` in the policy's [files] table."
)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_WINDOWS_SPECIAL = re.compile(
    r":|[. ](\\|$)|(^|\\)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\.[^\\]*)?(\\|$)",
    re.IGNORECASE,
)


class Place(NamedTuple):
    real: str
    named: str
    """Absolute, with its links unresolved."""
    given: str
    protected: Protected

    def __str__(self) -> str:
        return printable(self.given)

    def refuse_hard_link(self, status: os.stat_result) -> None:
        if self.protected.has_hard_link(status):
            raise _protected(self)


def printable(name: str) -> str:
    """A name on one line, whatever bytes it is made of."""
    if name.isprintable():
        return name
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], name)


def as_prefix(path: str, paths: ModuleType = os.path) -> str:
    """A form in which "is inside" is `startswith`."""
    return str(paths.normcase(path).rstrip(paths.sep) + paths.sep)


def folded(path: str) -> str:
    """A prefix that is the same for every spelling that some disk takes as the same name."""
    return unicodedata.normalize("NFC", path).casefold().rstrip(os.sep) + os.sep


def is_plain_windows_path(path: str, folders: Iterable[str]) -> bool:
    """No device, stream or strange server: merely resolving a share sends it the user's login."""
    import ntpath

    drive, rest = ntpath.splitdrive(path)
    shares = {ntpath.splitdrive(folder)[0].lower() for folder in folders}
    return (len(drive) == 2 or drive.lower() in shares) and not _WINDOWS_SPECIAL.search(rest)


class Places:
    def __init__(self, supplies: Supplies) -> None:
        self.named = tuple(os.path.abspath(folder) for folder in supplies.folders)
        self._policy = supplies.policy
        self._real: dict[str, str] = {}
        self._inside: tuple[str, ...] = ()
        self._protected_files = Protected(supplies)
        self._protected = tuple(map(folded, self._protected_files.paths))
        self.available()

    def available(self) -> dict[str, str]:
        """Each folder that has been seen, with its real path. A link is followed only once."""
        for folder in self.named:
            if folder not in self._real and (real := system.real_path(folder)):
                self._real = self._real | {folder: real}
                self._inside = tuple(map(as_prefix, self._real.values()))
        return self._real

    def seen(self) -> Iterable[tuple[str, str]]:
        """As `available`, without touching any drive."""
        return self._real.items()

    def locate(self, given: str, *, follow: bool = True) -> Place:
        """With `follow` off, a link stands for itself, as it does in a move or a delete."""
        if given.count("/") + given.count("\\") > MAX_PATH_DEPTH:
            raise InvalidError(
                f"The path is over {MAX_PATH_DEPTH} folders deep. Use a shorter one."
            )
        try:
            named = self._absolute(given)
            real = (follow and system.real_path(named)) or self._resolve(named, follow)
        except ValueError:
            raise InvalidError(
                f"{printable(given)} has a character that this system cannot put in a file name. "
                "Use another name."
            ) from None
        return self.admit(Place(real, named, given, self._protected_files))

    def admit(self, place: Place) -> Place:
        if not self.contains(place.real):
            linked = as_prefix(place.named).startswith((*self._inside, *map(as_prefix, self.named)))
            raise _outside("symlink target" if linked else "path", place.given)
        if self.is_protected(place.real):
            raise _protected(place)
        # Before opening too: closing a database file would drop this process's locks on it.
        with suppress(OSError):
            place.refuse_hard_link(os.lstat(place.real))
        if any(map(credentials.is_store, {place.real, place.named})):
            raise credentials.refusal(str(place))
        return place

    def exact(self, real: str) -> Place:
        """A real path, from a receipt or a walk, which today's folders must allow."""
        return self.admit(Place(real, real, real, self._protected_files))

    def contains(self, real: str) -> bool:
        prefix = as_prefix(real)
        if not prefix.startswith(self._inside):
            self.available()  # A drive may have been plugged in.
        return prefix.startswith(self._inside)

    def is_protected(self, real: str) -> bool:
        return folded(real).startswith(self._protected)

    def holds_protected(self, real: str) -> bool:
        prefix = folded(real)
        return any(path.startswith(prefix) for path in self._protected)

    def leads_to_protected(self, path: str) -> bool:
        """The operator may have named the state or the policy by this link."""
        if not os.path.islink(path):
            return False
        target = os.path.realpath(path)
        return self.is_protected(target) or self.holds_protected(target)

    def holds_allowed_folder(self, real: str) -> bool:
        prefix = folded(real)
        entries = (self._resolve(folder, follow=False) for folder in self.named)
        return any(folded(path).startswith(prefix) for path in (*entries, *self._real.values()))

    @property
    def hides_any(self) -> bool:
        return bool(self._policy.hidden_paths)

    def is_hidden(self, real: str) -> bool:
        return self.hides_any and self._policy.hides(real)

    def ruled(self, paths: list[str]) -> Iterator[str]:
        """For each rule that restricts paths, the first of these that it covers."""
        for rule in self._policy.rules.values():
            if rule.paths and rule.verdict in ("ask", "deny"):
                yield from islice((path for path in paths if path_matches(path, rule.paths)), 1)

    def _absolute(self, given: str) -> str:
        if not self.named:
            raise DeniedError(NO_FOLDER, rule="folders")
        path = os.path.expanduser(given) if given[:2] in ("~", "~/", "~" + os.sep) else given
        choices = (
            [os.path.normpath(path)]
            if os.path.isabs(path)
            else [os.path.normpath(os.path.join(f, path)) for f in self._folders_in_order()]
        )
        if os.name == "nt" and not is_plain_windows_path(choices[0], (*self.named, *self._inside)):
            raise _outside("path", given)
        if len(choices) == 1:
            return choices[0]
        # A relative path means the first folder that has it, or else one that has its parent.
        for probe in (str, os.path.dirname):
            for choice in choices:
                if self.contains(real := self._resolve(probe(choice))) and os.path.lexists(real):
                    return choice
        return choices[0]

    def _folders_in_order(self) -> list[str]:
        available = self.available()
        return [folder for folder in self.named if folder in available] or list(self.named)

    def _resolve(self, path: str, follow: bool = True) -> str:
        """The real path of something that may not exist, or not in this Unicode form."""
        missing: list[str] = []
        real = system.real_path(path) if follow else None
        while real is None:
            path, name = os.path.split(path)
            missing.append(name)
            real = system.real_path(path) if name else path
        while missing:
            real = os.path.join(real, self._spelling(real, missing.pop()))
            if (follow or missing) and os.path.lexists(real):
                real = system.real_path(real) or os.path.realpath(real)
        return os.path.normpath(real)

    def _spelling(self, folder: str, name: str) -> str:
        if name.isascii() or os.path.lexists(os.path.join(folder, name)):
            return name
        wanted = unicodedata.normalize("NFC", name)
        try:
            alike = [n for n in os.listdir(folder) if unicodedata.normalize("NFC", n) == wanted]
        except OSError:
            return name
        if len(alike) > 1 and self.contains(folder):
            raise InvalidError(
                f"{printable(name)} is ambiguous: {len(alike)} names differ from it only in their "
                "Unicode form. Copy the name exactly from list_directory."
            )
        return alike[0] if alike else name


def _protected(place: Place) -> DeniedError:
    return DeniedError(
        f"Access denied - {place} is part of Portvakt's own state, policy or customer database, "
        "which no file tool reaches.",
        rule="protected",
    )


def _outside(what: str, given: str) -> DeniedError:
    return DeniedError(
        f"Access denied - {what} outside allowed directories: {printable(given)}. "
        "list_allowed_directories shows where you may work.",
        rule="folders",
    )
