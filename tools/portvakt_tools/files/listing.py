"""Tools that show what is in a folder."""

import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Literal

from portvakt_policies.errors import FailedError
from portvakt_policies.vocabulary import Effect, Facts, Json, Trust
from portvakt_tools.contract import Context, Plan, Result
from portvakt_tools.files import disk, system
from portvakt_tools.files.base import (
    Excludes,
    FileTool,
    LookTool,
    Offset,
    PathArguments,
    size_in_words,
)
from portvakt_tools.files.globs import exclusion
from portvakt_tools.files.places import NO_FOLDER, Place, printable
from portvakt_tools.files.walking import Item, Page, Walk
from portvakt_tools.typed import Arguments


def _line(item: Item) -> str:
    return f"{'[DIR]' if item.is_folder else '[FILE]'} {printable(item.name)}"


def _fill(page: Page, lines: Iterable[str]) -> None:
    for line in lines:
        if not page.skips() and not page.add(line):
            return


class ListArguments(PathArguments):
    offset: Offset = 0


class ListDirectory(LookTool[ListArguments]):
    name = "list_directory"
    description = "List a folder, one `[DIR] name` or `[FILE] name` a line."
    arguments = ListArguments

    async def apply(self, plan: Plan[tuple[Place, ListArguments]], context: Context) -> Result:
        place, arguments = plan.work
        walk = Walk(self.places, place, self.settings.walk_time, enter=lambda _: False)
        page = Page(arguments.offset, self.settings.page_characters)
        await walk.run(lambda: _fill(page, map(_line, walk)))
        hint = "" if page.lines or arguments.offset else "The folder is empty."
        return page.result(walk, "\n".join(page.lines), hint)


class SizesArguments(ListArguments):
    sortBy: Literal["name", "size"] = "name"


class ListDirectoryWithSizes(LookTool[SizesArguments]):
    name = "list_directory_with_sizes"
    description = "List a folder with each file's size, and totals."
    arguments = SizesArguments

    async def apply(self, plan: Plan[tuple[Place, SizesArguments]], context: Context) -> Result:
        place, arguments = plan.work
        walk = Walk(self.places, place, self.settings.walk_time, enter=lambda _: False)
        measured: list[tuple[Item, int]] = []

        def measure() -> None:
            with disk.explained(place), system.held_entry(os.path.join(place.real, "_")) as inside:
                for item in walk:
                    status = None if item.is_folder else inside.beside(item.name).status()
                    measured.append((item, status.st_size if status else 0))

        await walk.run(measure)
        entries = sorted(measured[:], key=lambda entry: entry[0].name.casefold())
        if arguments.sortBy == "size":
            entries.sort(key=lambda entry: -entry[1])
        page = Page(arguments.offset, self.settings.page_characters)
        _fill(page, (_sized_line(item, size) for item, size in entries))
        folders = sum(item.is_folder for item, _ in entries)
        totals = (
            f"\nTotal: {len(entries) - folders} files, {folders} directories",
            f"Combined size: {size_in_words(sum(size for _, size in entries))}",
        )
        return page.result(walk, "\n".join((*page.lines, *totals)))


def _sized_line(item: Item, size: int) -> str:
    if item.is_folder:
        return f"[DIR] {printable(item.name):30} "
    return f"[FILE] {printable(item.name):30} {size_in_words(size):>10}"


class TreeArguments(ListArguments):
    excludePatterns: Excludes = []  # noqa: RUF012


class DirectoryTree(LookTool[TreeArguments]):
    name = "directory_tree"
    description = (
        "The tree below a folder, as JSON with `name`, `type` and `children`. Leave out bulky "
        'folders with excludePatterns, such as [".git", "node_modules"].'
    )
    arguments = TreeArguments

    async def apply(self, plan: Plan[tuple[Place, TreeArguments]], context: Context) -> Result:
        place, arguments = plan.work
        patterns = (p if "*" in p else f"**/{p}" for p in arguments.excludePatterns)
        walk = Walk(self.places, place, self.settings.walk_time, exclude=exclusion(patterns))
        page = Page(arguments.offset, self.settings.page_characters)
        items: list[Item] = []

        def collect() -> None:
            for item in walk:
                if page.skips():
                    continue
                # A later page starts inside some folders, and repeats them to stay a tree.
                above = [] if items else item.parent.split("/")[:-1]
                cost = sum(_cost(name, depth, True) for depth, name in enumerate(above))
                cost += _cost(item.name, item.parent.count("/"), item.is_folder)
                if not page.add(item.name, cost):
                    return
                items.append(item)

        await walk.run(collect)
        tree = _nest(items[:], dict(walk.skipped))
        return page.result(walk, json.dumps(tree, indent=2, ensure_ascii=False))


def _cost(name: str, depth: int, is_folder: bool) -> int:
    """At least the characters that an entry takes as indented JSON."""
    quoted = len(json.dumps(printable(name), ensure_ascii=False))
    return quoted + (74 + 24 * depth if is_folder else 43 + 16 * depth)


def _nest(items: list[Item], skipped: dict[str, str]) -> list[Json]:
    children: dict[str, list[Json]] = {"": []}

    def add(item: Item) -> None:
        if item.parent not in children:
            above, slash, name = item.parent[:-1].rpartition("/")
            add(Item(above + slash, name, True))
        node: Json = {"name": printable(item.name), "type": "file"}
        if item.is_folder:
            node |= {"type": "directory", "children": children.setdefault(item.relative + "/", [])}
            if item.relative in skipped:
                node["skipped"] = skipped[item.relative]
        children[item.parent].append(node)

    for item in items:
        add(item)
    return children[""]


class GetFileInfo(LookTool[PathArguments]):
    name = "get_file_info"
    description = "The size, times, kind and permissions of a file or folder."
    arguments = PathArguments

    async def apply(self, plan: Plan[tuple[Place, PathArguments]], context: Context) -> Result:
        place, _ = plan.work
        with disk.explained(place):
            status = await self.resolve(lambda: disk.status_of(place.real), place.real)
        if status is None:
            raise FailedError(f"{place} does not exist. Check the name with list_directory.")
        facts = {
            "size": status.st_size,
            "created": _moment(system.created(status)),
            "modified": _moment(status.st_mtime),
            "accessed": _moment(status.st_atime),
            "isDirectory": json.dumps(stat.S_ISDIR(status.st_mode)),
            "isFile": json.dumps(stat.S_ISREG(status.st_mode)),
            "permissions": f"{status.st_mode & 0o777:03o}",
        }
        return Result("\n".join(f"{key}: {value}" for key, value in facts.items()), trust=Trust.OWN)


def _moment(seconds: float) -> str:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
    return "unknown"


class ListAllowedDirectories(FileTool[Arguments, None]):
    name = "list_allowed_directories"
    description = "The folders that the file tools may reach. Relative paths start in the first."
    permission = "files.read"
    effect = Effect.READ
    trust = Trust.OWN
    arguments = Arguments

    async def plan(self, arguments: Arguments, context: Context) -> Plan[None]:
        return Plan(Facts(Effect.READ), None)

    async def apply(self, plan: Plan[None], context: Context) -> Result:
        return await self.patiently(self._list)

    def _list(self) -> Result:
        real = {named: r for named, r in self.places.available().items() if os.path.exists(r)}
        folders = dict.fromkeys(printable(name) for pair in real.items() for name in pair)
        missing = ", ".join(printable(named) for named in self.places.named if named not in real)
        note = f"Missing just now, perhaps on an unplugged drive: {missing}" if missing else ""
        return Result(
            "\n".join(("Allowed directories:", *folders)),
            note=note if self.places.named else NO_FOLDER,
        )
