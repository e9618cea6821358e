"""create_directory, move_file and delete_file."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import anyio.to_thread

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from portvakt_policies.vocabulary import Effect, Facts, Json, Trust
from portvakt_tools.contract import Plan, Result
from portvakt_tools.files import content, credentials, disk, runs_code
from portvakt_tools.files.base import PathArguments, PathText, change_annotations, size_in_words
from portvakt_tools.files.changes import ChangeTool, Receipt, later_change, runs_code_question
from portvakt_tools.files.places import Place, Places, as_prefix, printable
from portvakt_tools.files.walking import Walk
from portvakt_tools.typed import Arguments

_PREVIEW_BYTES = 1_000_000
_PREVIEW_CHARACTERS = 4000


class CreateDirectory(ChangeTool[PathArguments, tuple[Place, list[str]]]):
    name = "create_directory"
    description = "Create a folder, with any missing folders above it. It may exist already."
    arguments = PathArguments

    def definition(self) -> Json:
        return change_annotations(destructive=False, idempotent=True)

    def paths(self, arguments: PathArguments) -> tuple[str, ...]:
        return (arguments.path,)

    def prepare(self, arguments: PathArguments) -> Plan[tuple[Place, list[str]]]:
        place = self.places.locate(arguments.path)
        folders = self.folders_to_make(place.real)
        if not folders and not os.path.isdir(place.real):
            raise InvalidError(f"{place} exists and is not a folder. Choose another name.")
        before = disk.ABSENT if folders else disk.FOLDER
        receipt = Receipt(path=place.real, before=before, after=disk.FOLDER, folders=folders)
        return Plan(
            Facts(Effect.WRITE, (place.real,)),
            (place, folders),
            summary=f"Create the folder {printable(place.real)}",
            receipt=receipt.stored(),
            undoable=True,
        )

    def change(self, work: tuple[Place, list[str]]) -> Result:
        place, folders = work
        with disk.new_folders(folders):
            return Result(f"Successfully created directory {place}", trust=Trust.OWN)

    def restore(self, receipt: Receipt, snapshots: Mapping[str, bytes]) -> None:
        if receipt.folders:
            super().restore(receipt, snapshots)


def _movable(places: Places, given: str) -> Place:
    place = places.locate(given, follow=False)
    reasons = (places.holds_protected, places.leads_to_protected, places.holds_allowed_folder)
    if any(holds(place.real) for holds in reasons):
        raise _fixed(place)
    return place


def _fixed(place: Place) -> DeniedError:
    return DeniedError(
        f"Access denied - {place} is or holds an allowed folder or Portvakt's own files, so "
        "it cannot be moved, replaced or deleted. Name what is inside it instead.",
        rule="protected",
    )


def _existing(place: Place, limit: int) -> tuple[disk.Found, os.stat_result]:
    found = disk.inspect(place, limit)
    if found.status is None:
        raise FailedError(f"{place} does not exist. Check the name with list_directory.")
    if found.stored and credentials.is_private_key(found.stored.data[:65536].decode("latin-1")):
        raise credentials.refusal(str(place))
    return found, found.status


class MoveArguments(Arguments):
    source: PathText
    destination: PathText


class Move(NamedTuple):
    source: Place
    destination: Place
    folders: list[str]
    contents: list[str]


class MoveFile(ChangeTool[MoveArguments, Move]):
    name = "move_file"
    follows_links = False
    description = (
        "Move or rename a file or folder. The destination is its full new path, and must not exist."
    )
    arguments = MoveArguments

    def definition(self) -> Json:
        return change_annotations(destructive=True, idempotent=False)

    def paths(self, arguments: MoveArguments) -> tuple[str, ...]:
        return arguments.source, arguments.destination

    def prepare(self, arguments: MoveArguments) -> Plan[Move]:
        source = _movable(self.places, arguments.source)
        found, _ = _existing(source, self.read_limit)
        destination = self.places.locate(arguments.destination, follow=False)
        paths = (source.real, destination.real)
        if disk.status_of(destination.real) and not disk.is_respelling(*paths):
            raise FailedError(
                f"Destination already exists: {destination}. Give a full new path that is free."
            )
        _movable(self.places, arguments.destination)
        if as_prefix(os.path.dirname(destination.real)).startswith(as_prefix(source.real)):
            raise InvalidError(f"{source} cannot be moved into itself. Choose another place.")
        contents = self._contents(source) if found.state == disk.FOLDER else []
        inside = [os.path.join(end, inner) for inner in contents for end in paths]
        if any(map(self.places.leads_to_protected, inside[::2])):
            raise _fixed(source)
        if any(credentials.is_store(path) or self.places.is_hidden(path) for path in inside):
            raise DeniedError(
                f"Access denied - moving {source} would move or create credentials, or files "
                "that the policy hides. Move the other files one by one.",
                rule="hidden-contents",
            )
        is_code = any(map(self.is_code, (source, destination))) or any(
            map(runs_code.is_named_as_code, inside)
        )
        concerns = (runs_code_question(*paths),) if is_code else ()
        folders = self.folders_to_make(os.path.dirname(destination.real))
        receipt = Receipt(
            path=source.real,
            destination=destination.real,
            before=found.state,
            after=disk.ABSENT,
            folders=folders,
        )
        return Plan(
            Facts(Effect.WRITE, (*paths, *self.places.ruled(inside)), concerns=concerns),
            Move(source, destination, folders, contents),
            summary=f"Move {printable(source.real)} to {printable(destination.real)}",
            precondition=self._precondition(source, found, contents) if is_code else found.state,
            receipt=receipt.stored(),
            undoable=True,
            moves=(paths,),
        )

    def _contents(self, source: Place) -> list[str]:
        """All that a folder holds. A new name must not take anything past a rule about names."""
        walk = Walk(self.places, source, self.settings.walk_time, everything=True)
        contents = [item.relative for item in walk]
        if walk.skipped or walk.timed_out:
            raise FailedError(
                f"Not everything in {source} could be checked, so it was not moved. "
                "Move its parts one by one."
            )
        return contents

    def _precondition(self, source: Place, found: disk.Found, contents: list[str]) -> str:
        """What a person approves must not be swapped inside the folder while they decide."""
        statuses = (os.lstat(os.path.join(source.real, inner)) for inner in contents)
        stamps = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
        return disk.content_key(ascii((found.state, contents, stamps)).encode())

    async def preview(self, plan: Plan[Move]) -> str:
        move = plan.work
        listing = "\n".join(map(printable, move.contents[:200]))
        if move.contents:
            return f"{plan.summary}, with {len(move.contents)} entries:\n{listing}"
        return f"{plan.summary}\n{await anyio.to_thread.run_sync(_glimpse, self, move.source)}"

    def change(self, work: Move) -> Result:
        with disk.new_folders(work.folders):
            disk.move(work.source.real, work.destination.real)
        return Result(f"Successfully moved {work.source} to {work.destination}", trust=Trust.OWN)

    def _ends(self, receipt: Receipt) -> list[tuple[Place, disk.Found]]:
        places = map(self.places.exact, (receipt.path, receipt.destination))
        ends = [(place, disk.inspect(place, self.read_limit)) for place in places]
        for this, other in ((0, 1), (1, 0)):
            if disk.is_respelling(ends[other][0].real, ends[this][0].real):
                ends[this] = (ends[this][0], disk.Found(disk.ABSENT))
        return ends

    def happened(self, receipt: Receipt) -> bool | None:
        states = tuple(found.state for _, found in self._ends(receipt))
        moved = (disk.ABSENT, receipt.before)
        return True if states == moved else False if states == moved[::-1] else None

    def restore(self, receipt: Receipt, snapshots: Mapping[str, bytes]) -> None:
        (source, at_source), (destination, moved) = self._ends(receipt)
        if (at_source.state, moved.state) == (receipt.before, disk.ABSENT):
            return
        if at_source.state != disk.ABSENT:
            raise later_change(source, at_source)
        if moved.state != receipt.before:
            raise later_change(destination, moved)
        with disk.new_folders(self.folders_to_make(os.path.dirname(source.real))):
            disk.move(destination.real, source.real)


class DeleteFile(ChangeTool[PathArguments, tuple[Place, os.stat_result]]):
    name = "delete_file"
    follows_links = False
    description = "Delete one file, link or empty folder. A copy is kept, so it can be undone."
    permission = "files.delete"
    effect = Effect.DELETE
    arguments = PathArguments

    def definition(self) -> Json:
        return change_annotations(destructive=True, idempotent=True)

    def paths(self, arguments: PathArguments) -> tuple[str, ...]:
        return (arguments.path,)

    def prepare(self, arguments: PathArguments) -> Plan[tuple[Place, os.stat_result]]:
        place = _movable(self.places, arguments.path)
        found, status = _existing(place, self.read_limit)
        if found.state == disk.FOLDER and os.listdir(place.real):
            raise InvalidError(f"{place} is a folder that is not empty. Delete its files first.")
        snapshots = self.snapshot(found)
        concerns = self.concerns(place, kept=snapshots is not None)
        receipt = Receipt(
            path=place.real,
            before=found.state,
            after=disk.ABSENT,
            access=disk.Access.of(status),
            modified=status.st_mtime_ns,
        )
        return Plan(
            Facts(Effect.DELETE, (place.real,), concerns=concerns),
            (place, status),
            summary=f"Delete {printable(place.real)}",
            precondition=found.state,
            receipt=receipt.stored(),
            snapshots=snapshots or {},
            undoable=snapshots is not None,
        )

    async def preview(self, plan: Plan[tuple[Place, os.stat_result]]) -> str:
        return f"{plan.summary}\n{await anyio.to_thread.run_sync(_glimpse, self, plan.work[0])}"

    def change(self, work: tuple[Place, os.stat_result]) -> Result:
        place, status = work
        disk.remove(place.real, status)
        return Result(f"Successfully deleted {place}", trust=Trust.OWN)


def _glimpse(tool: MoveFile | DeleteFile, place: Place) -> str:
    """What the path holds, for an approver."""
    with disk.explained(place):
        found = disk.inspect(place, _PREVIEW_BYTES)
    if found.state.startswith("link:"):
        return f"It is a link to {printable(found.state.removeprefix('link:'))}."
    if found.stored is None:
        return "It is an empty folder."
    size = size_in_words(found.stored.status.st_size)
    try:
        text = content.as_text(place, found.stored.data, tool.masks).masked
    except content.BinaryError:
        return f"It is a binary file of {size}."
    verb = "begins" if len(text) > _PREVIEW_CHARACTERS else "reads"
    return f"It is {size}, and {verb}:\n{text[:_PREVIEW_CHARACTERS]}"
