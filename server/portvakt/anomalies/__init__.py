"""Noticing calls that are unlike an agent's usual ones."""
