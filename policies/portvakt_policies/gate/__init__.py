"""Decides whether a call that reaches out needs a person. Pure: no store, clock or network."""

from portvakt_policies.gate.checks import questions, vouchers
from portvakt_policies.gate.knowledge import Bound, Knowledge, Reading

__all__ = ["Bound", "Knowledge", "Reading", "questions", "vouchers"]
