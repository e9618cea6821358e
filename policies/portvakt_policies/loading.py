"""Reading a policy and all that it extends."""

import difflib
import hashlib
import io
import json
import os
import re
import tomllib
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from portvakt_policies.errors import SetupError
from portvakt_policies.policy import Policy
from portvakt_policies.text import decode
from portvakt_policies.vocabulary import Json

PRESETS = Path(__file__).resolve().with_name("presets")
MAX_POLICY_BYTES = 1 << 20
# Lists of paths that are relative to the file which names them.
_PATH_LISTS = (("files", "folders"), ("tools", "load"))
_MAX_FAULTS = 20
_MAX_EXTENDS_DEPTH = 16
_TABLE = "this is a table. Write it as a [heading] of its own, with keys below it."
_NUMBER = "this is a number. Write it bare, with a point for decimals and no unit: 1000 or 12.5."
_FIXES = {
    "tuple_type": 'this is a list. Write it in brackets: ["a", "b"].',
    "missing": "this key is required. Add it.",
    "string_type": "this is text. Write it in quotes.",
    "model_type": _TABLE,
    "dict_type": "each entry has a name of its own. Write [TABLE.NAME], in single brackets.",
    **dict.fromkeys(("bool_type", "bool_parsing"), "write true or false, without quotes."),
    **dict.fromkeys(("int_parsing", "float_parsing", "decimal_parsing"), _NUMBER),
}

ModelT = TypeVar("ModelT", bound=BaseModel)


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

    def origin(self, rule: str) -> str | None:
        """The last file that sets a rule or limit, if one does."""
        for path, content in reversed(self.layers):
            if any(_at(content, (table, rule)) is not None for table in ("rules", "limits")):
                return f"preset {path.stem}" if path.parent == PRESETS else str(path)
        return None


def load_policy(reference: str) -> LoadedPolicy:
    path = _locate(reference, Path())
    found: dict[Path, Json] = {}
    _gather(path, (), found)
    layers = tuple(found.items())
    merged: Json = {}
    for _, content in layers:
        merged = _merge(merged, content)
    policy = validated(Policy, merged, layers)
    digest = hashlib.sha256(json.dumps(merged, sort_keys=True, default=str).encode())
    name = path.stem if path.parent == PRESETS else str(path)
    return LoadedPolicy(policy, name, digest.hexdigest()[:32], layers)


def validated(model: type[ModelT], content: Json, layers: Sequence[tuple[Path, Json]]) -> ModelT:
    """The typed content, or a SetupError that names the file, key and fix of each fault."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        faults = [_fault(layers, it["loc"], _problem(model, it)) for it in error.errors()]
    if len(faults) > _MAX_FAULTS:
        faults[_MAX_FAULTS:] = [f"There are {len(faults) - _MAX_FAULTS} more faults."]
    raise SetupError("\n".join(faults))


def suggestion(word: str, known: Iterable[str]) -> str:
    choices = {choice.lower(): choice for choice in sorted(known)}
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {choices[close[0]]!r}?"
    return f"Choose from: {', '.join(choices.values())}."


def _locate(reference: str, folder: Path) -> Path:
    presets = {preset.stem: preset for preset in PRESETS.glob("*.toml")}
    if reference.lower() in presets:
        return presets[reference.lower()]
    path = folder / os.path.expanduser(reference)
    if not os.path.isfile(path):
        raise SetupError(
            f"The policy {reference!r} is neither a file ({path.absolute()}) nor a preset. "
            + suggestion(reference, presets)
        )
    return path.resolve()


def _gather(path: Path, extended_by: tuple[Path, ...], found: dict[Path, Json]) -> None:
    """A file that two others extend counts once, or it would undo what the first one narrowed."""
    if path in found:
        return
    if len(extended_by) > _MAX_EXTENDS_DEPTH:
        raise SetupError(f"{path}: extends: over {_MAX_EXTENDS_DEPTH} files deep. Merge some.")
    if path in extended_by:
        raise SetupError(f"{extended_by[-1]}: extends: {path} leads back here. Remove the loop.")
    content = _read(path)
    parents = content.get("extends", [])
    for parent in parents if isinstance(parents, list) else [parents]:
        try:
            base = _locate(str(parent), path.parent)
        except SetupError as error:
            raise SetupError(f"{path}: extends: {error}") from None
        _gather(base, (*extended_by, path), found)
    found[path] = content


def read_toml(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_POLICY_BYTES + 1)
        if len(data) > MAX_POLICY_BYTES:
            raise SetupError(f"{path} is over 1 MB. Is it the right file?")
        # Presets are ours, and skipping the decoder's import speeds up every start.
        text = data.decode() if path.parent == PRESETS else decode(data).text
        return tomllib.loads(io.StringIO(text, newline=None).read())
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(
            f"{path} is not valid TOML: {error}. Check that text is in straight quotes, "
            "that no space is a non-breaking one, and that Windows paths are in single quotes: "
            "'C:\\Users'."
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
        if isinstance(content, list) and isinstance(part, int):
            content = content[part] if part < len(content) else None
        else:
            content = content.get(part) if isinstance(content, dict) else None
    return content


def _fault(layers: Sequence[tuple[Path, Json]], key: Sequence[object], problem: str) -> str:
    """Name the last file that sets the key, or else the table around it."""
    names = [part for part in key if part != "[key]"]
    blamed = next(
        path
        for depth in range(len(names), -1, -1)
        for path, content in reversed(layers)
        if _at(content, names[:depth]) is not None
    )
    dotted = "".join(f" (item {it + 1})" if isinstance(it, int) else f".{it}" for it in names)
    return f"{blamed}: {dotted[1:] or 'policy'}: {problem}"


def _problem(model: type[BaseModel], fault: Any) -> str:
    kind, location = fault["type"], fault["loc"]
    if kind == "extra_forbidden":
        name = str(location[-1])
        if name in model.model_fields:
            return "this key belongs at the top. Move it above the first [table]."
        return "unknown key. " + suggestion(name, _keys_at(model, location[:-1]))
    if kind in ("enum", "literal_error") and (
        choices := re.findall("'(.*?)'", fault["ctx"]["expected"])
    ):
        return f"{fault['input']!r} is not a choice. {suggestion(str(fault['input']), choices)}"
    if kind == "string_pattern_mismatch":
        if location[-1] == "[key]":
            return "a name has at most 64 letters, digits, - and _. Rename it."
        # The value is left out: it may be a secret, written where its variable's name belongs.
        field = _model_at(model, location[:-1]).model_fields.get(str(location[-1]))
        meaning = field.description if field else None
        return f"this is not in the form {fault['ctx']['pattern']}. {meaning or 'Rewrite it.'}"
    return _FIXES.get(kind) or f"{fault['msg'].removeprefix('Value error, ')}."


def _keys_at(model: type[BaseModel], location: Sequence[object]) -> Iterable[str]:
    return [it.alias or name for name, it in _model_at(model, location).model_fields.items()]


def _model_at(model: type[BaseModel], location: Sequence[object]) -> type[BaseModel]:
    parts = iter(location)
    for part in parts:
        if field := model.model_fields.get(str(part)):
            model = _model_in(field.annotation) or model
            if typing.get_origin(field.annotation) is dict:
                next(parts, None)  # The entry's own name.
    return model


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)
