"""The admin API's OpenAPI 3.1 description."""

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from portvakt.team.operations import OPERATIONS, PREFIX, Operation
from portvakt_policies.vocabulary import Json

_SCHEMAS = "#/components/schemas/"
_ERRORS = {
    "400": "The request is wrong; the description says how.",
    "401": "There is no valid admin credential. An agent's token is never one.",
    "403": "The credential lacks the scope, or this person may not decide on this call.",
    "404": "Nothing has that id.",
    "409": "The call is no longer held.",
    "default": "Too large (413), too many (429), or no database (503).",
}


class Error(BaseModel):
    error: str
    error_description: str


def description() -> Json:
    models: list[type[BaseModel]] = [Error]
    for operation in OPERATIONS:
        models += (operation.takes, operation.gives)
    _, listed = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMAS + "{model}"
    )
    schemas = listed["$defs"]
    paths: Json = {}
    for operation in OPERATIONS:
        methods = paths.setdefault(PREFIX + operation.path, {})
        methods[operation.method.lower()] = _described(operation, schemas)
    scheme = {"type": "http", "scheme": "bearer", "description": "From `portvakt admin add`."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Portvakt admin API", "version": "1"},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"credential": scheme}},
    }


def _described(operation: Operation, schemas: Json) -> Json:
    responses = {str(operation.status): {"description": "Done."} | _content(operation.gives)}
    responses |= {code: {"description": why} | _content(Error) for code, why in _ERRORS.items()}
    parameters: list[Json] = []
    described = {
        "operationId": operation.work.__name__,
        "summary": operation.work.__doc__ or "",
        "security": [{"credential": [operation.scope]}],
        "parameters": parameters,
        "responses": responses,
    }
    if "{id}" in operation.path:
        parameters += [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]
    if operation.method == "POST":
        described["requestBody"] = {"required": True} | _content(operation.takes)
    else:
        fields = schemas[operation.takes.__name__]["properties"]
        parameters += [{"name": name, "in": "query", "schema": it} for name, it in fields.items()]
    return described


def _content(model: type[BaseModel]) -> Json:
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS + model.__name__}}}}
