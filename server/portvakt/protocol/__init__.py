"""MCP. The only package that imports the SDK, which is slow to load.

Left alone, the SDK builds validators for 500 models as it loads, and a server uses a dozen. So it
is loaded here with pydantic told to build each when it is first used.
"""

from types import UnionType
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

_build_now = TypeAdapter.__init__


def _build_later(adapter: Any, kind: Any, *, _parent_depth: int = 2, **options: Any) -> None:
    if isinstance(kind, UnionType):
        options.setdefault("config", ConfigDict(defer_build=True))
    _build_now(adapter, kind, _parent_depth=_parent_depth + 1, **options)


BaseModel.model_config["defer_build"] = True
TypeAdapter.__init__ = _build_later  # type: ignore[method-assign,assignment]
try:
    import mcp  # noqa: F401
finally:
    TypeAdapter.__init__ = _build_now  # type: ignore[method-assign]
    del BaseModel.model_config["defer_build"]
