"""The functions in the files that a policy names, and those that an application hands over."""

import hashlib
import logging
import sys
import traceback
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from portvakt_policies.errors import SetupError
from portvakt_policies.text import decode
from portvakt_tools.contract import AnyTool, Supplies
from portvakt_tools.functions import Function
from portvakt_tools.functions_tool import FunctionTool

logger = logging.getLogger(__name__)


def build(supplies: Supplies, given: Sequence[Function[..., Any]] = ()) -> list[AnyTool]:
    policy = supplies.policy
    paths = dict.fromkeys(Path(path).resolve() for path in policy.tools.load)
    loaded = _load(tuple((path, _source(path)) for path in paths))
    functions = dict.fromkeys([*loaded, *given])
    for it in functions:
        if not any(policy.permits(agent, it.permission) for agent in policy.agents):
            advice = f'Give one `also = ["{it.permission}"]` in the policy.'
            logger.warning("No agent may use %s. %s", it.name, advice)
    return [FunctionTool(function, supplies) for function in functions]


def _source(path: Path) -> str:
    try:
        return decode(path.read_bytes()).text
    except OSError as error:
        raise SetupError(
            f"tools.load: cannot read {path}: {error.strerror}. "
            "Name a Python file, relative to the policy."
        ) from None


@lru_cache(maxsize=16)  # An edit to the policy alone leaves the modules' state as it is.
def _load(sources: tuple[tuple[Path, str], ...]) -> list[Function[..., Any]]:
    """A file can import those before it. Their folder is not searched: an agent may write there."""
    found, importable = [], []
    try:
        for path, source in sources:
            module = _run(path, source)
            found += [it for it in vars(module).values() if isinstance(it, Function)]
            name = path.stem
            if name.isidentifier() and name not in sys.modules and find_spec(name) is None:
                sys.modules[name] = module
                importable.append(name)
    finally:
        for name in importable:
            del sys.modules[name]
    if sources and not found:
        names = ", ".join(str(path) for path, _ in sources)
        raise SetupError(f"tools.load: there is no tool in {names}. Decorate one with @tool.")
    return found


def _run(path: Path, source: str) -> ModuleType:
    name = f"portvakt_loaded_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        # From the source alone, since cached bytecode is not protected.
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        what = str(error) if isinstance(error, SetupError) else f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError):
            what += ". Install it beside Portvakt, or name its file earlier in tools.load."
        raise SetupError(f"tools.load: {path}{''.join(lines[-1:])}: {what}") from error
    return module
