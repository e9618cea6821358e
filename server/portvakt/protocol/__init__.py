"""MCP. The only package that imports the SDK, which is slow to load."""
