"""The pages on which people decide, look back and undo."""
