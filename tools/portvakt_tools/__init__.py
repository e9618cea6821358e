"""What a call can do. A tool knows nothing of guards, MCP or the store."""
