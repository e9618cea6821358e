"""Holding, approval, staging and undo: one table, one state machine."""
