"""The file tools: a drop-in for the reference filesystem server, with search, delete and undo."""

from collections.abc import Callable

from portvakt_tools.contract import AnyTool, Supplies
from portvakt_tools.files import arranging, listing, media, reading, searching, writing
from portvakt_tools.files.places import Places

_TOOLS: tuple[Callable[[Supplies, Places], AnyTool], ...] = (
    reading.ReadTextFile,
    media.ReadMediaFile,
    reading.ReadMultipleFiles,
    writing.WriteFile,
    writing.EditFile,
    arranging.CreateDirectory,
    listing.ListDirectory,
    listing.ListDirectoryWithSizes,
    listing.DirectoryTree,
    arranging.MoveFile,
    arranging.DeleteFile,
    searching.SearchFiles,
    searching.SearchText,
    listing.GetFileInfo,
    listing.ListAllowedDirectories,
)


def build(supplies: Supplies) -> list[AnyTool]:
    places = Places(supplies)
    return [tool(supplies, places) for tool in _TOOLS]
