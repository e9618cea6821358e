"""MCP. The only package that imports the SDK, which is slow to load."""

from pydantic import BaseModel

# So that each of the SDK's 500 models is built when it is first used. Few ever are.
BaseModel.model_config["defer_build"] = True
try:
    import mcp  # noqa: F401
finally:
    del BaseModel.model_config["defer_build"]
