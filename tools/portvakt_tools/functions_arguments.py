"""From a function's signature to a model of its arguments, a schema, and what they mean."""

import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from portvakt_policies.errors import InvalidError, SetupError
from portvakt_policies.sections.labels import Label
from portvakt_policies.vocabulary import Json
from portvakt_tools.schemas import flatten

# Not strict: that refuses a date which has been through one of the author's own validators.
_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)
_BARE_NUMBER = re.compile(r"[+-]?[\d.]+")
_NAMING_KEYS = ("audience", "urls", "paths", "text", "unsent", "attachments", "bound")
_RECOGNISED = {
    "paths": (("path", "file-path", "directory-path"), re.compile(r"((^|[._]|file)p|P)aths?$")),
    "urls": (("uri",), re.compile(r"((^|[._])ur[li]|Ur[li]|UR[LI])s?$")),
}


class Signature:
    """A function's parameters: those that we supply, known by their type, and the named rest."""

    def __init__(self, function: Callable[..., Any], supplied: tuple[type, ...]) -> None:
        self.function = function
        self.title = getattr(function, "__name__", "The function")
        self._is_async = inspect.iscoroutinefunction(function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise SetupError(f"{self.title} yields its result. Return a list instead.")
        try:
            parameters = inspect.signature(function, eval_str=True).parameters
        except NameError as error:
            raise SetupError(f"{self.title}: {error}. Define or import the type above.") from None
        self.supplied: dict[str, type] = {}
        self.named: dict[str, inspect.Parameter] = {}
        for name, parameter in parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise SetupError(f"{self.title}: {name} cannot be given by name. Name each one.")
            hints = (parameter.annotation, *typing.get_args(parameter.annotation))
            if kinds := [kind for kind in supplied if kind in hints]:
                self.supplied[name] = kinds[0]
            else:
                self.named[name] = parameter

    async def call(self, arguments: Mapping[str, Any], *supplies: object) -> Any:
        given = {name: arguments[name] for name in self.named}
        for name, kind in self.supplied.items():
            given[name] = next(it for it in supplies if isinstance(it, kind))
        try:
            if self._is_async:
                return await self.function(**given)
            # Only a read is ever cancelled: the path shields a change until it is recorded.
            work = partial(self.function, **given)
            value = await to_thread.run_sync(work, abandon_on_cancel=True)
            return await value if inspect.isawaitable(value) else value
        except SystemExit as error:
            raise RuntimeError(f"{self.title} tried to end the server") from error


def arguments_model(name: str, signature: Signature) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for number, (argument, parameter) in enumerate(signature.named.items()):
        if parameter.annotation is parameter.empty:
            raise SetupError(f"{name}: {argument} has no type. Add one, such as `{argument}: str`.")
        default = ... if parameter.default is parameter.empty else parameter.default
        # Numbered, since a model has its own uses for names such as `schema` and `copy`.
        hint = Annotated[parameter.annotation, Field(alias=argument)]  # type: ignore[name-defined]
        fields[f"argument_{number}"] = (hint, default)
    try:
        # Quoted type names are looked up in this module.
        home = signature.function.__module__
        return create_model(name, __config__=_CONFIG, __module__=home, **fields)
    except PydanticUserError as error:
        raise _not_json(name, error) from None


class _HostSchema(GenerateJsonSchema):
    """Avoids what hosts break on. The model still checks the exact bounds."""

    def decimal_schema(self, schema: Any) -> Json:
        return {"type": "string", "pattern": r"^-?\d+(\.\d+)?$"}

    def default_schema(self, schema: Any) -> Json:
        # Elsewhere null is taken as "left out", which here would mean something else.
        differs = schema["schema"]["type"] == "nullable" and schema.get("default", ...) is not None
        return super().default_schema(schema) | ({"nullable": True} if differs else {})

    def update_with_validations(self, json_schema: Json, core_schema: Any, mapping: Any) -> None:
        inclusive = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
        mapping = {key: inclusive.get(keyword, keyword) for key, keyword in mapping.items()}
        super().update_with_validations(json_schema, core_schema, mapping)


def schema_of(model: type[BaseModel]) -> Json:
    try:
        return flatten(model.model_json_schema(schema_generator=_HostSchema))
    except PydanticUserError as error:
        raise _not_json(model.__name__, error) from None


def _not_json(name: str, error: PydanticUserError) -> SetupError:
    return SetupError(
        f"{name} has a parameter that cannot be sent as JSON. Use a plain type, a dataclass or a "
        f"pydantic model. ({error.message.split('. ')[0]})"
    )


def refuse_guesses(value: object, node: object, where: str = "") -> None:
    """Pydantic would read `true` as 1, and 20270105 as a time in 1970."""
    if not isinstance(node, dict):
        return
    if isinstance(value, dict):
        for name, item in value.items():
            part = node.get("properties", {}).get(name, node.get("additionalProperties"))
            refuse_guesses(item, part, f"{where}.{name[:60]}" if where else name)
    elif isinstance(value, list):
        for item in value:
            refuse_guesses(item, node.get("items"), where)
    elif isinstance(value, bool) and node.get("type") in ("integer", "number"):
        raise InvalidError(f"{where}: must be a number. Correct the arguments and call again.")
    elif node.get("format") in ("date", "date-time") and _BARE_NUMBER.fullmatch(str(value)):
        raise InvalidError(f"{where}: write a date like 2027-01-31, and call again.")


def completed(name: str, label: Label, schema: Json) -> Label:
    """Refuses a misspelt argument, and adds the paths and URLs that the author left out."""
    places = list(_places(schema, ""))
    known = {place for place, _ in places}
    free_form = tuple(f"{place}." for place, node in places if _is_free_form(node))
    said = {argument for key in _NAMING_KEYS for argument in getattr(label, key)}
    for argument in sorted(said - known):
        if not argument.startswith(free_form):
            raise SetupError(
                f"{name} has no argument {argument!r}. It has: {', '.join(sorted(known - {''}))}."
            )
    added = {}
    for key, (formats, usual_name) in _RECOGNISED.items():
        found = (
            place
            for place, node in places
            if place not in said
            and node.get("type") == "string"
            and (node.get("format") in formats or usual_name.search(place))
        )
        added[key] = tuple(dict.fromkeys([*getattr(label, key), *found]))
    return label.model_copy(update=added)


def _is_free_form(node: Json) -> bool:
    return bool(node.get("additionalProperties")) or not node.keys() & {"type", "anyOf", "oneOf"}


def _places(node: object, place: str) -> Iterator[tuple[str, Json]]:
    if not isinstance(node, dict):
        return
    yield place, node
    for name, part in node.get("properties", {}).items():
        yield from _places(part, f"{place}.{name}" if place else name)
    options = (part for key in ("anyOf", "oneOf", "prefixItems") for part in node.get(key, ()))
    for part in (node.get("items"), node.get("additionalProperties"), *options):
        yield from _places(part, place)
