from tests.actions.conftest import clock, office

__all__ = ["clock", "office"]
