"""Serving a team over HTTP: who may come in, how much they may ask, and operations."""
