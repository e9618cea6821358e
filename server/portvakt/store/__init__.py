"""Transactions, drivers and migrations."""
