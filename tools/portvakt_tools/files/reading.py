"""read_text_file and read_multiple_files."""

from typing import NamedTuple

from pydantic import Field, model_validator

from portvakt_policies.errors import DeniedError, InvalidError, PortvaktError
from portvakt_policies.vocabulary import Effect, Facts
from portvakt_tools.contract import Context, Masks, Plan, Result, Seen
from portvakt_tools.files import content, disk
from portvakt_tools.files.base import (
    Encoding,
    FileTool,
    LookTool,
    Offset,
    PathArguments,
    PathText,
    page_end,
)
from portvakt_tools.files.documents import DocumentReader, UnreadableError
from portvakt_tools.files.places import Place, printable
from portvakt_tools.typed import Arguments

_INLINE_BYTES = 128 * 1024
"""Up to here, reading costs other calls less than a hop to a thread costs this one."""
_WINDOW_BYTES = 4_000_000
_WINDOW_MARGIN = 100_000


class Readable(NamedTuple):
    masked: str
    note: str = ""
    is_exact: bool = False
    """Whether seeing all of it is seeing all of the file."""


def readable(
    place: Place, data: bytes, masks: Masks, documents: DocumentReader, encoding: str | None = None
) -> Readable:
    if content.is_document(data):
        if not (extracted := documents.text(place, data)):
            raise UnreadableError(place, "has no text, and may be a scan")
        return Readable(masks.mask(extracted), "This is the document's text, without its layout.")
    return readable_text(place, data, masks, encoding)


def readable_text(place: Place, data: bytes, masks: Masks, encoding: str | None) -> Readable:
    text = content.as_text(place, data, masks, encoding)
    if text.encoding != "utf-8" and not text.stands_for(data):
        return Readable(text.masked, f"{text.note} Some bytes could not be decoded.".strip())
    return Readable(text.masked, text.note, is_exact=True)


def too_large(place: Place, megabytes: float) -> InvalidError:
    return InvalidError(
        f"{place} is over the limit of {megabytes:g} MB (`max_read_mb` in the policy). "
        "read_text_file can still give its `head` or `tail`."
    )


class ReadArguments(PathArguments):
    head: int | None = Field(None, ge=0, description="Only the first N lines.")
    tail: int | None = Field(None, ge=0, description="Only the last N lines.")
    offset: Offset = 0
    encoding: Encoding = None

    @model_validator(mode="after")
    def _one_end(self) -> "ReadArguments":
        if self.head and self.tail:
            raise ValueError("Cannot specify both head and tail")
        return self


def _lines(text: str, head: int | None, tail: int | None) -> tuple[int, int]:
    """The span of the first or last lines, with their endings. Zero means no limit."""
    start, end = 0, len(text)
    ending = "\n" if not (head or tail) or "\n" in text else "\r"
    if head and len(parts := text.split(ending, min(head, end))) > head:
        end -= len(parts[-1])
    if tail and len(parts := text.removesuffix(ending).rsplit(ending, min(tail, end))) > tail:
        start = len(parts[0]) + 1
    return start, end


class ReadTextFile(LookTool[ReadArguments]):
    name = "read_text_file"
    description = (
        "Read a text file, or the text of a PDF, Word or Excel file. Long files come in pages. "
        "Secrets show as placeholders: keep those as they are when you write the file back."
    )
    arguments = ReadArguments

    async def apply(self, plan: Plan[tuple[Place, ReadArguments]], context: Context) -> Result:
        place, arguments = plan.work
        if self.drives.is_local(place.real):
            small = disk.load(place, min(_INLINE_BYTES, self.read_limit), sample=0)
            if small.whole and not content.is_document(small.data):
                found = readable_text(place, small.data, self.masks, arguments.encoding)
                return self._page(place, found, small, arguments)
        return await self.patiently(
            lambda: self._read_any(place, arguments), self.settings.document_time
        )

    def _read_any(self, place: Place, arguments: ReadArguments) -> Result:
        stored = disk.load(place, self.read_limit, _WINDOW_BYTES, end=bool(arguments.tail))
        if stored.whole:
            with DocumentReader(self.settings.document_time) as documents:
                found = readable(place, stored.data, self.masks, documents, arguments.encoding)
            return self._page(place, found, stored, arguments)
        if not (arguments.head or arguments.tail) or content.is_document(stored.data):
            raise too_large(place, self.settings.max_read_mb)
        # Whole lines only, and none near the cut, where half a secret would go unrecognised.
        if arguments.tail:
            text = content.as_text(place, stored.data.partition(b"\n")[2], self.masks).masked
            text = text[_WINDOW_MARGIN:].partition("\n")[2]
        else:
            text = content.as_text(place, stored.data.rpartition(b"\n")[0], self.masks).masked
            text = text[: text.rfind("\n", 0, -_WINDOW_MARGIN) + 1]
        if not text:
            raise too_large(place, self.settings.max_read_mb)
        note = "The file is so large that only a few megabytes at each end can be read."
        return self._page(place, Readable(text, note), stored, arguments)

    def _page(
        self, place: Place, found: Readable, stored: disk.Stored, arguments: ReadArguments
    ) -> Result:
        text, note = found.masked, found.note
        first, last = _lines(text, arguments.head, arguments.tail)
        start = first + arguments.offset
        if start > last:
            raise InvalidError(f"offset: there are only {last - first} characters to read.")
        end = page_end(text, start, last, self.settings.page_characters)
        if end < last:
            note = (
                f"Cut short: this page is characters {start - first} to {end - first} of "
                f"{last - first}. To continue, call again with offset={end - first}. {note}"
            ).strip()
        seen = (Seen(stored.state(), start, end, len(text)),) if found.is_exact else ()
        shown = text[start:end]
        if end == last and (arguments.head or arguments.tail):
            shown = shown.removesuffix("\n").removesuffix("\r")  # As the reference server does.
        return Result(
            shown,
            note=note or ("" if text else "The file is empty."),
            source=printable(place.real),
            origins=(place.real,),
            seen=seen,
            masked=True,
        )


class ManyArguments(Arguments):
    paths: list[PathText] = Field(min_length=1, max_length=1000)


Wanted = list[tuple[str, Place | PortvaktError]]


class ReadMultipleFiles(FileTool[ManyArguments, Wanted]):
    name = "read_multiple_files"
    description = "Read several files at once. One that fails does not stop the others."
    permission = "files.read"
    effect = Effect.READ
    arguments = ManyArguments

    async def plan(self, arguments: ManyArguments, context: Context) -> Plan[Wanted]:
        wanted: Wanted = await self.resolve(
            lambda: [(printable(path), self._locate(path)) for path in arguments.paths],
            *arguments.paths,
        )
        paths = tuple(place.real for _, place in wanted if isinstance(place, Place))
        if not paths and isinstance(refusal := wanted[0][1], PortvaktError):
            raise refusal
        return Plan(Facts(Effect.READ, paths), wanted)

    def _locate(self, path: str) -> Place | PortvaktError:
        try:
            place = self.places.locate(path)
        except PortvaktError as error:
            return error
        if self.places.is_hidden(place.real):
            return DeniedError(f"Access denied - the policy hides {place}.", rule="hidden-paths")
        return place

    async def apply(self, plan: Plan[Wanted], context: Context) -> Result:
        def read() -> Result:
            with DocumentReader(self.settings.document_time) as documents:
                return self._read(plan.work, documents)

        return await self.patiently(read, self.settings.document_time)

    def _read(self, wanted: Wanted, documents: DocumentReader) -> Result:
        parts: list[str] = []
        notes, seen, origins = [], [], []
        room = self.settings.page_characters
        for number, (name, place) in enumerate(wanted, 1):
            if room < len(name) + 100 and parts:
                notes.append(f"The page is full: call again for paths {number} to {len(wanted)}.")
                break
            try:
                if isinstance(place, PortvaktError):
                    raise place
                stored = disk.load(place, self.read_limit, sample=0)
                if not stored.whole:
                    raise too_large(place, self.settings.max_read_mb)
                text, note, is_exact = readable(place, stored.data, self.masks, documents)
            except PortvaktError as error:
                parts.append(self.masks.mask(f"{name}: Error - {error}"))
            else:
                end = page_end(text, 0, len(text), room)
                parts.append(f"{self.masks.mask(name)}:\n{text[:end]}\n")
                origins.append(place.real)
                if is_exact:
                    seen.append(Seen(stored.state(), 0, end, len(text)))
                if note:
                    notes.append(f"Path {number}: {note}")
                if end < len(text):
                    notes.append(
                        f"Path {number} is cut short: continue with read_text_file, offset={end}."
                    )
                    room = 0
            room -= len(parts[-1]) + 5
        return Result(
            "\n---\n".join(parts),
            note=" ".join(notes),
            source="several files",
            origins=tuple(origins),
            seen=tuple(seen),
            masked=True,
        )
