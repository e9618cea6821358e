"""A FastMCP file reader over HTTP, with no guards and no token. Modes: default, json."""

import sys
from pathlib import Path

from fastmcp import FastMCP

mode, port = sys.argv[1:]
server = FastMCP("bare")


@server.tool
def read_text_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text(encoding="utf-8")


server.run(
    "http",
    host="127.0.0.1",
    port=int(port),
    json_response=mode == "json",
    show_banner=False,
    log_level="warning",
)
