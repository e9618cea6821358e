"""Writing, checking and trying out policies."""
