"""Reading a policy and all that it extends."""

import difflib
import hashlib
import json
import os
import tomllib
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from portvakt_policies.errors import SetupError
from portvakt_policies.policy import Policy
from portvakt_policies.text import decode
from portvakt_policies.vocabulary import Json

PRESETS = Path(__file__).resolve().with_name("presets")
MAX_POLICY_BYTES = 1 << 20
# Lists of paths that are relative to the file which names them.
_PATH_LISTS = (("files", "folders"), ("tools", "load"))


@dataclass(frozen=True)
class LoadedPolicy:
    policy: Policy
    name: str
    """A preset's name, or a file's real path."""
    digest: str
    layers: tuple[tuple[Path, Json], ...]
    """Each file and its own content, the most basic first."""

    def fault(self, key: Sequence[object], problem: str) -> str:
        return _fault(self.layers, key, problem)


def load_policy(reference: str) -> LoadedPolicy:
    path = _locate(reference, Path())
    layers = tuple(_layers(path, ()))
    merged: Json = {}
    for _, content in layers:
        merged = _merge(merged, content)
    try:
        policy = Policy.model_validate(merged)
    except ValidationError as error:
        faults = (_fault(layers, fault["loc"], _problem(fault)) for fault in error.errors()[:10])
        raise SetupError("\n".join(faults)) from None
    digest = hashlib.sha256(json.dumps(merged, sort_keys=True, default=str).encode())
    name = path.stem if path.parent == PRESETS else str(path)
    return LoadedPolicy(policy, name, digest.hexdigest()[:32], layers)


def suggestion(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def _locate(reference: str, folder: Path) -> Path:
    presets = {preset.stem: preset for preset in PRESETS.glob("*.toml")}
    if reference.lower() in presets:
        return presets[reference.lower()]
    path = folder / os.path.expanduser(reference)
    if not path.is_file():
        raise SetupError(
            f"The policy {reference!r} is neither a file ({path.absolute()}) nor a preset. "
            + suggestion(reference, presets)
        )
    return path.resolve()


def _layers(path: Path, extended_by: tuple[Path, ...]) -> list[tuple[Path, Json]]:
    if path in extended_by:
        raise SetupError(f"{extended_by[-1]}: extends: {path} leads back here. Remove the loop.")
    content = _read(path)
    parents = content.get("extends", [])
    layers = []
    for parent in parents if isinstance(parents, list) else [parents]:
        try:
            found = _locate(str(parent), path.parent)
        except SetupError as error:
            raise SetupError(f"{path}: extends: {error}") from None
        layers += _layers(found, (*extended_by, path))
    return [*layers, (path, content)]


def read_toml(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_POLICY_BYTES + 1)
        if len(data) > MAX_POLICY_BYTES:
            raise SetupError(f"{path} is over 1 MB. Is it the right file?")
        # Presets are ours, and skipping the decoder's import speeds up every start.
        return tomllib.loads(data.decode() if path.parent == PRESETS else decode(data).text)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(
            f"{path} is not valid TOML: {error}. Check that text is in straight quotes, "
            "and that Windows paths are in single ones: 'C:\\Users'."
        ) from None


def _read(path: Path) -> Json:
    content = read_toml(path)
    for table, key in _PATH_LISTS:
        named = _at(content, (table, key))
        if isinstance(named, list) and all(isinstance(item, str) for item in named):
            content[table][key] = [str(path.parent / os.path.expanduser(item)) for item in named]
    return content


def _merge(base: Json, over: Json) -> Json:
    """Tables merge, and other values replace. `also` adds up until `permissions` is set anew."""
    merged = {k: v for k, v in base.items() if k != "also" or "permissions" not in over}
    for key, value in over.items():
        inherited = merged.get(key)
        if isinstance(value, dict) and isinstance(inherited, dict):
            value = _merge(inherited, value)
        elif key == "also" and isinstance(value, list) and isinstance(inherited, list):
            value = inherited + value
        merged[key] = value
    return merged


def _at(content: Any, key: Sequence[object]) -> Any:
    for part in key:
        content = content.get(part) if isinstance(content, dict) else None
    return content


def _fault(layers: Sequence[tuple[Path, Json]], key: Sequence[object], problem: str) -> str:
    """Name the last file that sets the key, or else the table around it."""
    names = [part for part in key if isinstance(part, str)]
    blamed = next(
        path
        for depth in range(len(names), -1, -1)
        for path, content in reversed(layers)
        if _at(content, names[:depth]) is not None
    )
    return f"{blamed}: {'.'.join(names) or 'policy'}: {problem}"


def _problem(fault: Any) -> str:
    if fault["type"] == "extra_forbidden":
        return "unknown key. " + suggestion(str(fault["loc"][-1]), _keys_at(fault["loc"][:-1]))
    if fault["type"] == "tuple_type":
        return 'this is a list. Write it in brackets: ["a", "b"].'
    if fault["type"] == "missing":
        return "this key is required. Add it."
    return f"{fault['msg'].removeprefix('Value error, ')}."


def _keys_at(location: Sequence[object]) -> Iterable[str]:
    model: type[BaseModel] = Policy
    parts = iter(location)
    for part in parts:
        if field := model.model_fields.get(str(part)):
            model = _model_in(field.annotation) or model
            if typing.get_origin(field.annotation) is dict:
                next(parts, None)  # The entry's own name.
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)
