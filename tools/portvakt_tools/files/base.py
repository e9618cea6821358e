"""What the file tools share."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import anyio
import anyio.to_thread
from pydantic import Field

from portvakt_policies.errors import FailedError
from portvakt_policies.vocabulary import Effect, Facts, Json, Trust
from portvakt_tools.contract import Context, Plan, Supplies, WorkT
from portvakt_tools.files.drives import Drives
from portvakt_tools.files.places import Place, Places
from portvakt_tools.typed import Arguments, ModelT, TypedTool

T = TypeVar("T")
MEGABYTE = 1_000_000
_INLINE_PATHS = 20
PathText = Annotated[str, Field(max_length=4096)]
Offset = Annotated[int, Field(ge=0, description="Where to go on, as the previous page says.")]
Encoding = Annotated[
    str | None, Field(max_length=40, description="Only if the detected encoding is wrong.")
]
Glob = Annotated[str, Field(min_length=1, max_length=500)]
Excludes = Annotated[list[Glob], Field(max_length=100, description="Globs to leave out.")]


class PathArguments(Arguments):
    path: PathText


class FileTool(TypedTool[ModelT, WorkT]):
    trust = Trust.SHARED
    takes_placeholders = True

    def __init__(self, supplies: Supplies, places: Places) -> None:
        self.places = places
        self.drives = Drives(places)
        self.masks = supplies.masks
        self.settings = supplies.policy.files
        self.read_limit = int(self.settings.max_read_mb * MEGABYTE)

    async def patiently(self, work: Callable[[], T], extra: float = 0) -> T:
        """Run work that changes nothing in a thread, and leave it behind if the drive hangs."""
        with anyio.move_on_after(self.settings.walk_time + extra):
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
        raise FailedError("The drive did not answer in time. Nothing was changed; try again later.")

    async def resolve(self, work: Callable[[], T], *paths: str) -> T:
        """Look these paths up: at once if they are few and local, and otherwise patiently."""
        if len(paths) <= _INLINE_PATHS and all(map(self.drives.is_local, paths)):
            return work()
        return await self.patiently(work)


PathT = TypeVar("PathT", bound=PathArguments)


class LookTool(FileTool[PathT, tuple[Place, PathT]]):
    """Looks at one path."""

    permission = "files.read"
    effect = Effect.READ

    async def plan(self, arguments: PathT, context: Context) -> Plan[tuple[Place, PathT]]:
        place = await self.resolve(lambda: self.places.locate(arguments.path), arguments.path)
        return Plan(Facts(Effect.READ, (place.real,)), (place, arguments))


def change_annotations(*, destructive: bool, idempotent: bool) -> Json:
    return {
        "annotations": {
            "readOnlyHint": False,
            "destructiveHint": destructive,
            "idempotentHint": idempotent,
            "openWorldHint": False,
        }
    }


def page_end(text: str, start: int, end: int, size: int) -> int:
    """Where a page of `text[start:end]` stops: after a whole line, unless lines are very long."""
    if end - start <= size:
        return end
    return text.rfind("\n", start + size // 2, start + size) + 1 or start + size


def size_in_words(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.2f} {unit}"
        size /= 1024
    return f"{size:.2f} TB"
