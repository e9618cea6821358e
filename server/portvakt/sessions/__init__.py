"""Who is calling, and what that caller has read."""
