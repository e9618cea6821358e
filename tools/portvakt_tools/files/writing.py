"""write_file and edit_file."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Literal

import anyio.to_thread
from pydantic import Field

from portvakt_policies.errors import FailedError, InvalidError
from portvakt_policies.vocabulary import Effect, Facts, Json, Trust
from portvakt_tools.contract import Plan, Result, Seen
from portvakt_tools.files import content, disk, edits
from portvakt_tools.files.base import Encoding, PathArguments, PathT, change_annotations, page_end
from portvakt_tools.files.changes import ChangeTool, Receipt
from portvakt_tools.files.content import Text
from portvakt_tools.files.places import Place, printable
from portvakt_tools.typed import Arguments

_NOTHING = Text("", "")
_INLINE_BYTES = 32 * 1024


@dataclass(slots=True)
class Rewrite:
    place: Place
    found: disk.Found
    before: Text
    after: str
    """With placeholders."""
    data: bytes
    note: str = ""
    dry_run: bool = False
    key: str = ""
    folders: tuple[str, ...] = ()


class _RewriteTool(ChangeTool[PathT, Rewrite]):
    def paths(self, arguments: PathT) -> tuple[str, ...]:
        return (arguments.path,)

    def is_small(self, path: str, added: int) -> bool:
        if added > _INLINE_BYTES or not self.drives.is_local(path):
            return False
        try:
            return os.stat(self.places.locate(path).real).st_size <= _INLINE_BYTES
        except OSError:
            return True

    def planned(self, work: Rewrite, verb: str, overwrites: str = "") -> Plan[Rewrite]:
        place, found = work.place, work.found
        if found.status is not None and not os.access(place.real, os.W_OK):
            raise FailedError(f"{place} is read-only. The user has to make it writable first.")
        work.key = disk.content_key(work.data)
        folders = self.folders_to_make(os.path.dirname(place.real))
        work.folders = tuple(folders)
        snapshots = self.snapshot(found)
        concerns = self.concerns(place, kept=snapshots is not None)
        receipt = Receipt(
            path=place.real,
            before=found.state,
            after=work.key,
            modified=found.status.st_mtime_ns if found.status else None,
            folders=folders,
        )
        return Plan(
            Facts(Effect.WRITE, (place.real,), overwrites=overwrites, concerns=concerns),
            work,
            summary=f"{verb} {printable(place.real)}",
            precondition=found.state,
            receipt=receipt.stored(),
            snapshots=snapshots or {},
            undoable=snapshots is not None,
        )

    def store(self, work: Rewrite) -> None:
        status = work.found.status
        with disk.new_folders(work.folders):
            disk.write(work.place.real, work.data, status, status and disk.Access.of(status))

    def diff(self, work: Rewrite) -> str:
        from portvakt_tools.files.diffs import unified

        return unified(printable(work.place.real), work.before.masked, self.masks.mask(work.after))

    async def preview(self, plan: Plan[Rewrite]) -> str:
        diff = await anyio.to_thread.run_sync(self.diff, plan.work)
        return "\n".join(filter(None, (plan.work.note, diff)))


class WriteArguments(PathArguments):
    content: str
    encoding: Annotated[
        Encoding, Field(description="Only to convert. By default a file keeps its encoding.")
    ] = None
    lineEndings: Literal["lf", "crlf"] | None = Field(
        None, description="Only to convert. By default a file keeps its line endings."
    )


class WriteFile(_RewriteTool[WriteArguments]):
    name = "write_file"
    description = (
        "Create a text file, with any missing folders, or replace one whole. Read an existing "
        "file first, or the user is asked. For part of a file use edit_file."
    )
    arguments = WriteArguments

    def definition(self) -> Json:
        return change_annotations(destructive=True, idempotent=True)

    def is_quick(self, arguments: WriteArguments) -> bool:
        return self.is_small(arguments.path, len(arguments.content))

    def prepare(self, arguments: WriteArguments) -> Plan[Rewrite]:
        place = self.places.locate(arguments.path)
        if arguments.path.endswith(("/", os.sep)):
            raise InvalidError(f"{place} names a folder. Add the name of the file.")
        found = disk.inspect(place, self.read_limit)
        before, notes = _NOTHING, []
        if found.stored is not None:
            before = content.as_text(place, found.stored.data, self.masks)
            if not found.stored.whole:
                notes.append("The old file is too large to show; this is its beginning.")
        elif found.status is not None:
            raise disk.not_a_file(place, found.status)

        after = arguments.content
        if arguments.lineEndings:
            after = edits.with_ending(after, "\n" if arguments.lineEndings == "lf" else "\r\n")
        elif "\r" in before.plain and "\r" not in after and "\n" in after:
            after = after.replace("\n", edits.line_ending(before.plain) or "\n")
            if after != arguments.content:
                notes.append("The file keeps its line endings; `lineEndings` overrides that.")

        form = before
        if arguments.encoding:
            form = before._replace(encoding=content.codec_name(arguments.encoding), mark=b"")
        if form.encoding != "utf-8" or before.encoding != "utf-8":
            notes.append(f"The file is stored as {form.encoding}.")
        data = content.as_bytes(place, after, form, self.masks)
        work = Rewrite(place, found, before, after, data, " ".join(notes))
        loses_text = before.plain and found.stored and found.stored.data != data
        verb = "Overwrite" if found.stored else "Create"
        return self.planned(work, verb, found.state if loses_text else "")

    def change(self, work: Rewrite) -> Result:
        self.store(work)
        length = len(work.after)
        return Result(
            f"Successfully wrote to {work.place}",
            note=work.note,
            trust=Trust.OWN,
            seen=(Seen(work.key, 0, length, length),),
        )


class Edit(Arguments):
    oldText: str = Field(description="Must occur exactly once.")
    newText: str


class EditArguments(PathArguments):
    edits: list[Edit] = Field(min_length=1, max_length=1000)
    dryRun: bool = Field(False, description="Show the diff and change nothing.")
    encoding: Encoding = None


class EditFile(_RewriteTool[EditArguments]):
    name = "edit_file"
    description = (
        "Replace passages in a text file and get a diff. Edits apply in order, all or none. "
        "Everything else in the file stays as it is."
    )
    arguments = EditArguments

    def definition(self) -> Json:
        return change_annotations(destructive=True, idempotent=False)

    def is_quick(self, arguments: EditArguments) -> bool:
        size = sum(len(edit.oldText) + len(edit.newText) for edit in arguments.edits)
        return len(arguments.edits) <= 10 and self.is_small(arguments.path, size)

    def prepare(self, arguments: EditArguments) -> Plan[Rewrite]:
        place = self.places.locate(arguments.path)
        stored = disk.load(place, self.read_limit)
        if not stored.whole:
            raise InvalidError(
                f"{place} is over {self.settings.max_read_mb:g} MB, which is too large to edit."
            )
        before = content.as_text(place, stored.data, self.masks, arguments.encoding)
        if not before.stands_for(stored.data):
            raise InvalidError(
                f"{place} is not cleanly {before.encoding}, so an edit would damage other bytes. "
                'Pass the right `encoding`; "latin-1" keeps every byte.'
            )
        after = before.masked
        for number, edit in enumerate(arguments.edits, 1):
            label = f"edit {number} of {len(arguments.edits)}"
            after = edits.replace_once(after, edit.oldText, edit.newText, label)
            if len(after) > self.read_limit:
                raise InvalidError(f"{label} makes the file too large. Nothing was changed.")
        data = content.as_bytes(place, after, before, self.masks)
        found = disk.Found(stored.state(), stored.status, stored)
        work = Rewrite(place, found, before, after, data, before.note, arguments.dryRun)
        if arguments.dryRun:
            return Plan(Facts(Effect.READ, (place.real,)), work)
        return self.planned(work, "Edit")

    def change(self, work: Rewrite) -> Result:
        diff = self.diff(work)
        notes, seen = [work.note], []
        if work.dry_run:
            notes.append("This was a dry run: nothing was changed.")
        else:
            self.store(work)
            length = len(work.after)
            seen.append(Seen(work.key, 0, length, length, if_seen=work.found.state))
        end = page_end(diff, 0, len(diff), self.settings.page_characters)
        if end < len(diff):
            notes.append("The diff is cut short; read the file to see the rest.")
            diff = diff[:end].removesuffix("\n") + "\n"
        ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", diff))])
        return Result(
            f"{ticks}diff\n{diff}{ticks}\n",
            note=" ".join(filter(None, notes)),
            source=printable(work.place.real),
            origins=(work.place.real,),
            seen=tuple(seen),
            masked=True,
        )
