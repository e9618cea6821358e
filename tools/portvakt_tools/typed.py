"""Tools whose arguments are a pydantic model."""

from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Effect, Facts, Json
from portvakt_tools.contract import Context, Plan, Tool, WorkT
from portvakt_tools.schemas import flatten


class Arguments(BaseModel):
    """Strict, since numbers, lists and objects sent as JSON strings were converted earlier."""

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True
    )


ModelT = TypeVar("ModelT", bound=BaseModel)


class TypedTool(Tool[ModelT, WorkT]):
    arguments: type[ModelT]

    @cached_property
    def schema(self) -> Json:
        return flatten(self.arguments.model_json_schema())

    def parse(self, values: Json) -> tuple[ModelT, Json]:
        try:
            parsed = self.arguments.model_validate(values)
        except ValidationError as error:
            faults = "; ".join(map(self._describe, error.errors(include_input=False)[:5]))
            raise InvalidError(f"{faults}. Correct the arguments and call again.") from None
        return parsed, parsed.model_dump(mode="json", by_alias=True, exclude_none=True)

    def _describe(self, fault: Any) -> str:
        where = ".".join(str(part)[:60] for part in fault["loc"]) or "arguments"
        if fault["type"] == "extra_forbidden":
            known = ", ".join([*self.schema.get("properties", ()), self.reason_argument])
            return f"{where}: unknown argument ({self.name} takes {known})"
        return f"{where}: {fault['msg'].removeprefix('Value error, ')}"


_ONLY_READS = Facts(Effect.READ)


class ReadTool(TypedTool[ModelT, ModelT]):
    """A tool that only looks. Its plan's work is its arguments."""

    effect = Effect.READ

    async def plan(self, arguments: ModelT, context: Context) -> Plan[ModelT]:
        return Plan(_ONLY_READS, arguments)
