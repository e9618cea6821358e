"""Walking a folder tree in name order, inside the allowed folders and within a deadline."""

import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import anyio
import anyio.to_thread

from portvakt_policies.errors import PortvaktError
from portvakt_tools.contract import Result
from portvakt_tools.files import disk, system
from portvakt_tools.files.places import Place, Places, printable

MAX_DEPTH = 100
_GRACE_SECONDS = 0.5
_NAMED_SKIPS = 50


class Item(NamedTuple):
    parent: str
    """Relative to the top of the walk: empty, or ending in `/`."""
    name: str
    is_folder: bool

    @property
    def relative(self) -> str:
        return self.parent + self.name


class Walk:
    """Links are reported and never followed. Protected and hidden entries are left out."""

    def __init__(
        self,
        places: Places,
        top: Place,
        seconds: float,
        *,
        everything: bool = False,
        exclude: Callable[[str, str], bool] | None = None,
        enter: Callable[[str], bool] | None = None,
        select: Callable[[str, str], bool] | None = None,
    ) -> None:
        self.top = top
        self.skipped: list[tuple[str, str]] = []
        """Relative paths, each with the reason."""
        self.timed_out = False
        self._places = places
        self._everything = everything
        self._exclude = exclude
        self._enter = enter
        self._select = select
        self._deadline = time.monotonic() + seconds

    def __iter__(self) -> Iterator[Item]:
        with disk.explained(self.top):
            stack = [("", self._read(""))]
        while stack:
            parent, entries = stack[-1]
            for name, is_folder in entries:
                if not is_folder or self._select is None or self._select(parent, name):
                    yield Item(parent, name, is_folder)
                if is_folder and (inner := self._descend(parent + name, len(stack))):
                    stack.append((f"{parent}{name}/", inner))
                    break
            else:
                stack.pop()
            if self.is_late():
                return

    def real(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self.top.real, relative))

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def is_late(self) -> bool:
        self.timed_out = self.timed_out or self.seconds_left() < 0
        return self.timed_out

    def _descend(self, relative: str, depth: int) -> Iterator[tuple[str, bool]] | None:
        if self._enter and not self._enter(relative + "/"):
            return None
        if depth >= MAX_DEPTH:
            self.skipped.append((relative, "nested too deeply"))
            return None
        try:
            return self._read(relative + "/")
        except (OSError, PortvaktError):
            self.skipped.append((relative, "could not be opened"))
            return None

    def _read(self, parent: str) -> Iterator[tuple[str, bool]]:
        folder, places = self.real(parent), self._places
        with system.scan(folder) as scanned:
            entries = [(entry.name, system.is_folder(entry)) for entry in scanned]
        if select := self._select:
            entries = [entry for entry in entries if entry[1] or select(parent, entry[0])]
        if exclude := self._exclude:
            entries = [entry for entry in entries if not exclude(parent, entry[0])]
        if not self._everything and (places.hides_any or places.holds_protected(folder)):
            prefix = os.path.join(folder, "")
            entries = [
                entry
                for entry in entries
                if not places.is_protected(path := prefix + entry[0]) and not places.is_hidden(path)
            ]
        return iter(sorted(entries))

    async def run(self, collect: Callable[[], None]) -> None:
        """Run `collect` in a thread. If the drive hangs, leave it behind with what it has found."""
        try:
            with anyio.move_on_after(self.seconds_left() + _GRACE_SECONDS) as scope:
                await anyio.to_thread.run_sync(collect, abandon_on_cancel=True)
            self.timed_out = self.timed_out or scope.cancelled_caught
        finally:
            self._deadline = 0

    def skips(self) -> str:
        """What was left out, as lines to follow a result."""
        skipped = self.skipped[:]
        lines = [f"{printable(path)[-200:]} ({why})" for path, why in skipped[:_NAMED_SKIPS]]
        if len(skipped) > _NAMED_SKIPS:
            lines.append(f"and {len(skipped) - _NAMED_SKIPS} more")
        return "\n\nSkipped:\n" + "\n".join(lines) if lines else ""


class Page:
    """Takes the lines that follow `offset`, until it is full."""

    def __init__(self, offset: int, characters: int) -> None:
        self.lines: list[str] = []
        self.is_full = False
        self._offset = offset
        self._to_skip = offset
        self._room = characters

    def skips(self) -> bool:
        """Whether the next line was on an earlier page."""
        self._to_skip -= 1
        return self._to_skip >= 0

    def add(self, line: str, cost: int = 0) -> bool:
        self._room -= cost or len(line) + 1
        self.is_full = self._room < 0 and bool(self.lines)
        if not self.is_full:
            self.lines.append(line)
        return not self.is_full

    def result(self, walk: Walk, text: str, hint: str = "") -> Result:
        notes = [hint]
        if self.is_full:
            following = self._offset + len(self.lines)
            notes.append(f"Cut short. To continue, call again with offset={following}.")
        elif walk.timed_out:
            notes = ["Time ran out, so this is only part of the answer. Try a smaller folder."]
        # A name can hold open text too.
        note, top = " ".join(filter(None, notes)), walk.top.real
        return Result(text, note=note, source=printable(top), origins=(top,))
