"""The programs that start MCP servers, and their configuration files."""
