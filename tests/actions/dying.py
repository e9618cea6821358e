"""`python dying.py WHEN MODULE:FUNCTION ARGUMENTS...`: portvakt, killed before or after a step."""

import functools
import importlib
import inspect
import os
import signal
import sys

from portvakt.cli.main import main


def die():
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def doomed(function, when):
    def plain(*arguments, **more):
        if when == "after":
            function(*arguments, **more)
        die()

    async def awaited(*arguments, **more):
        if when == "after":
            await function(*arguments, **more)
        die()

    return awaited if inspect.iscoroutinefunction(function) else plain


if __name__ == "__main__":
    module, _, path = sys.argv[2].partition(":")
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, importlib.import_module(module))
    setattr(owner, name, doomed(getattr(owner, name), sys.argv[1]))
    main(sys.argv[3:])
