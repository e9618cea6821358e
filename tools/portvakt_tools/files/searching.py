"""search_files and search_text."""

import os
import unicodedata
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from portvakt_policies.errors import DeniedError, InvalidError, PortvaktError
from portvakt_tools.contract import Context, Plan, Result
from portvakt_tools.files import disk
from portvakt_tools.files.base import Excludes, Glob, LookTool, Offset, PathArguments
from portvakt_tools.files.content import BinaryError
from portvakt_tools.files.documents import DocumentReader, UnreadableError
from portvakt_tools.files.globs import Globs, exclusion
from portvakt_tools.files.places import Place, printable
from portvakt_tools.files.reading import readable
from portvakt_tools.files.walking import Page, Walk

_NO_MATCHES = "No matches found"
_CONTEXT_BYTES = 200
_HISTORY_FOLDERS = (".git", ".hg", ".svn")


class NameArguments(PathArguments):
    pattern: Glob
    excludePatterns: Excludes = []  # noqa: RUF012
    offset: Offset = 0


class SearchFiles(LookTool[NameArguments]):
    name = "search_files"
    description = (
        "Find files and folders by a glob on their path below `path`: `*.md` is the top level, "
        "`**/*.md` any depth. To search inside files use search_text."
    )
    arguments = NameArguments

    async def apply(self, plan: Plan[tuple[Place, NameArguments]], context: Context) -> Result:
        place, arguments = plan.work
        wanted = Globs([arguments.pattern.removeprefix(place.named + "/")])
        walk = Walk(
            self.places,
            place,
            self.settings.walk_time,
            exclude=exclusion(arguments.excludePatterns),
            enter=wanted.reaches_into,
            select=wanted.matches,
        )
        page = Page(arguments.offset, self.settings.page_characters)

        def collect() -> None:
            for item in walk:
                if not page.skips() and not page.add(printable(walk.real(item.relative))):
                    return

        await walk.run(collect)
        hint = "" if page.lines or arguments.offset else _hint(arguments.pattern)
        return page.result(walk, ("\n".join(page.lines) or _NO_MATCHES) + walk.skips(), hint)


def _hint(pattern: str) -> str:
    wider = pattern if "*" in pattern else f"*{pattern}*"
    advice = "" if wider.startswith("**/") else f" For any depth, try `**/{printable(wider)}`."
    return (
        f"The pattern must match the whole relative path, letter case included.{advice} "
        "search_text looks inside files."
    )


class TextArguments(PathArguments):
    pattern: str = Field(min_length=1, max_length=1000, description="The text to find.")
    regex: bool = Field(False, description="Take the pattern as a regular expression (RE2).")
    caseSensitive: bool = False
    include: Glob | None = Field(None, description="Only files like this, such as `*.py`.")
    excludePatterns: Excludes = []  # noqa: RUF012
    offset: Offset = 0


def _compile(arguments: TextArguments) -> Any:
    import re2

    forms = {unicodedata.normalize(form, arguments.pattern) for form in ("NFC", "NFD")}
    pattern = arguments.pattern if arguments.regex else "|".join(map(re2.escape, sorted(forms)))
    options = re2.Options()
    options.case_sensitive = arguments.caseSensitive
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(f"(?m){pattern}".encode(errors="replace"), options)
    except re2.error as error:
        fault = printable(os.fsdecode(error.args[0]))[:200]
        raise InvalidError(
            f"pattern: {fault}. RE2 has no look-around or back-references; for plain text, "
            "leave `regex` out."
        ) from None


def _matching_lines(expression: Any, text: str) -> Iterator[tuple[int, str]]:
    data = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).encode()
    number, counted, position = 1, 0, 0
    while position < len(data) and (found := expression.search(data, position)):
        at = found.start()
        start = data.rfind(b"\n", 0, at) + 1
        if start == len(data):
            return
        end = data.find(b"\n", at)
        end = len(data) if end < 0 else end
        number, counted = number + data.count(b"\n", counted, start), start
        first, last = max(start, at - _CONTEXT_BYTES), min(end, at + 2 * _CONTEXT_BYTES)
        shown = data[first:last].decode(errors="ignore")
        yield number, "…" * (first > start) + shown + "…" * (last < end)
        position = end + 1


def _at_any_depth(pattern: str) -> str:
    return pattern if "/" in pattern.rstrip("/") else f"**/{pattern}"


class SearchText(LookTool[TextArguments]):
    name = "search_text"
    description = (
        "Find text inside a file or all files below a folder, PDF, Word and Excel included. "
        "Gives `path:line: text`, and names the files that it skipped."
    )
    arguments = TextArguments

    async def apply(self, plan: Plan[tuple[Place, TextArguments]], context: Context) -> Result:
        place, arguments = plan.work
        expression = _compile(arguments)
        wanted = Globs([_at_any_depth(arguments.include or "*")])
        walk = Walk(
            self.places,
            place,
            self.settings.walk_time,
            exclude=exclusion(map(_at_any_depth, arguments.excludePatterns)),
            enter=lambda folder: wanted.reaches_into(folder) and not _is_history(walk, folder),
            select=wanted.matches,
        )
        page = Page(arguments.offset, self.settings.page_characters)
        origins: dict[str, None] = {}

        def collect() -> None:
            with DocumentReader(self.settings.document_time) as documents:
                for path, real, text in self._texts(walk, documents):
                    for number, line in _matching_lines(expression, text):
                        if walk.is_late():
                            return
                        if page.skips():
                            continue
                        origins[real] = None
                        if not page.add(f"{printable(path)}:{number}: {line}"):
                            return

        await walk.run(collect)
        result = page.result(walk, ("\n".join(page.lines) or _NO_MATCHES) + walk.skips())
        result.origins = tuple(origins)
        if not page.lines and not arguments.regex and set(arguments.pattern) & set("\\|*[^$"):
            result.note += " The pattern was taken as plain text; `regex` changes that."
        return result

    def _texts(self, walk: Walk, documents: DocumentReader) -> Iterator[tuple[str, str, str]]:
        """Each readable file's path, its real path and its masked text."""
        if os.path.isfile(walk.top.real):
            yield walk.top.real, walk.top.real, self._text(walk, walk.top, documents)
            return
        for item in walk:
            if walk.is_late():
                return
            if item.is_folder:
                continue
            path = walk.real(item.relative)
            try:
                # A walk gives real paths, but for a link in the last place.
                place = (self.places.locate if os.path.islink(path) else self.places.exact)(path)
                if place.real != path and self.places.is_hidden(place.real):
                    raise DeniedError("The link leads to a hidden file.")
                yield path, place.real, self._text(walk, place, documents)
            except PortvaktError as error:
                walk.skipped.append((item.relative, _reason(error)))

    def _text(self, walk: Walk, place: Place, documents: DocumentReader) -> str:
        stored = disk.load(place, self.read_limit, sample=0)
        if not stored.whole:
            raise UnreadableError(place, f"is over {self.settings.max_read_mb:g} MB")
        # One slow document must leave time for the other files.
        documents.seconds = min(self.settings.document_time, max(walk.seconds_left() / 2, 1))
        return readable(place, stored.data, self.masks, documents).masked


def _is_history(walk: Walk, folder: str) -> bool:
    if is_history := folder[:-1].rpartition("/")[2] in _HISTORY_FOLDERS:
        walk.skipped.append((folder, "version history"))
    return is_history


def _reason(error: PortvaktError) -> str:
    if isinstance(error, UnreadableError):
        return error.why
    if isinstance(error, BinaryError):
        return "binary"
    if isinstance(error, DeniedError):
        return "private key or credentials" if error.rule == "credentials" else "not allowed"
    return "not a regular file" if isinstance(error, InvalidError) else "could not be opened"
