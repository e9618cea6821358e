"""The file tools: a drop-in for the reference filesystem server, with search, delete and undo."""

from portvakt_tools.contract import AnyTool, Supplies
from portvakt_tools.files.arranging import CreateDirectory, DeleteFile, MoveFile
from portvakt_tools.files.places import Places
from portvakt_tools.files.reading import ReadMultipleFiles, ReadTextFile
from portvakt_tools.files.writing import EditFile, WriteFile

_TOOLS = (
    ReadTextFile,
    ReadMultipleFiles,
    WriteFile,
    EditFile,
    CreateDirectory,
    MoveFile,
    DeleteFile,
)


def build(supplies: Supplies) -> list[AnyTool]:
    places = Places(supplies)
    return [tool(supplies, places) for tool in _TOOLS]
