"""A FastMCP file reader with no guards. Modes: bare, text (no structured copy), middleware."""

import sys
from pathlib import Path

from fastmcp import FastMCP

mode = sys.argv[1]
server = FastMCP("bare")
if mode == "middleware":
    from fastmcp.server.middleware.logging import LoggingMiddleware
    from fastmcp.server.middleware.rate_limiting import RateLimitingMiddleware

    server.add_middleware(LoggingMiddleware())
    server.add_middleware(RateLimitingMiddleware(max_requests_per_second=1_000_000))


@server.tool(**({"output_schema": None} if mode == "text" else {}))
def read_text_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text(encoding="utf-8")


server.run(show_banner=False)
