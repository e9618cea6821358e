"""Guarded tools for language models. The names here are the public API: see docs/python.md."""

# Each name is imported on first use, since every command imports this package.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from portvakt.api import Client, Reply, Server, serve
    from portvakt.api_control import Approval, Control, Session
    from portvakt.version import __version__
    from portvakt_policies.errors import (
        DeniedError,
        FailedError,
        InvalidError,
        PortvaktError,
        SetupError,
        UnavailableError,
        UnknownOutcomeError,
    )
    from portvakt_policies.vocabulary import Effect, Money, Trust
    from portvakt_tools.contract import Context
    from portvakt_tools.functions import Function, Plan, tool

__all__ = [
    "Approval",
    "Client",
    "Context",
    "Control",
    "DeniedError",
    "Effect",
    "FailedError",
    "Function",
    "InvalidError",
    "Money",
    "Plan",
    "PortvaktError",
    "Reply",
    "Server",
    "Session",
    "SetupError",
    "Trust",
    "UnavailableError",
    "UnknownOutcomeError",
    "__version__",
    "serve",
    "tool",
]

_HOMES = {
    "portvakt.api": ("Client", "Reply", "Server", "serve"),
    "portvakt.api_control": ("Approval", "Control", "Session"),
    "portvakt.version": ("__version__",),
    "portvakt_policies.errors": tuple(name for name in __all__ if name.endswith("Error")),
    "portvakt_policies.vocabulary": ("Effect", "Money", "Trust"),
    "portvakt_tools.contract": ("Context",),
    "portvakt_tools.functions": ("Function", "Plan", "tool"),
}

if not TYPE_CHECKING:  # Otherwise a type checker would accept any misspelt name.

    def __getattr__(name):
        from importlib import import_module

        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'portvakt' has no attribute {name!r}")

    def __dir__():
        return __all__
