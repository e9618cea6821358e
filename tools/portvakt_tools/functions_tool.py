"""A decorated function under the tool contract. What its author has not said counts against it."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_json

from portvakt_policies.errors import FailedError, InvalidError, PortvaktError
from portvakt_policies.vocabulary import Effect, Facts, Json, Question, Trust
from portvakt_tools import functions
from portvakt_tools.contract import Context, Plan, Result, Supplies
from portvakt_tools.functions_arguments import refuse_guesses
from portvakt_tools.functions_results import as_json, result_of
from portvakt_tools.labels import facts_of
from portvakt_tools.typed import TypedTool

if TYPE_CHECKING:
    from portvakt_tools.functions_paths import PathArguments

logger = logging.getLogger(__name__)

_LOOKS = (Effect.READ, Effect.FETCH)
_ONLY_READS = Facts(Effect.READ)
_NOTHING_SAID = functions.Plan()
_FINAL_PAYMENT = Question("money", "It moves money, with neither a delay nor a way back.")


@dataclass(frozen=True, slots=True)
class _Work:
    arguments: dict[str, Any]
    said: functions.Plan
    context: Context


class FunctionTool(TypedTool[BaseModel, _Work]):
    def __init__(self, function: functions.Function[..., Any], supplies: Supplies) -> None:
        self._supplies, self._steps = supplies, dict(function.steps)
        self.name, self.description = function.name, function.description
        self.permission, self.needs_customer = function.permission, function.needs_customer
        self.arguments, self._schema = function.arguments, function.schema
        self._label = function.label
        if self._label.effect is Effect.WRITE and "undo" not in self._steps:
            self._label = self._label.model_copy(update={"effect": Effect.IRREVERSIBLE})
        visits = self._label.effect is Effect.READ and self._label.urls
        self.effect = Effect.FETCH if visits else self._label.effect
        self.trust = self._label.trust
        self._only_reads = self.effect is Effect.READ and not (
            self._label.paths or self._label.bound or self._label.text
        )
        while self.reason_argument in self._schema["properties"]:
            self.reason_argument = f"agent_{self.reason_argument}"
        self.needs_host = "plan" in self._steps or Context in self._steps["apply"].supplied.values()
        fields = self.arguments.model_fields
        self._fields = dict(zip(self._steps["apply"].named, fields, strict=True))

    @cached_property
    def schema(self) -> Json:
        return self._schema

    @cached_property
    def _paths(self) -> "PathArguments":
        from portvakt_tools.functions_paths import PathArguments

        return PathArguments(self._supplies, self._label.paths)

    def parse(self, values: Json) -> tuple[BaseModel, Json]:
        refuse_guesses(values, self._schema)
        parsed = self._validate(values)
        canonical = self._canonical(parsed)
        # Rules and approvers see the canonical form, and a call that waits is rebuilt from it.
        if canonical != values and not self._rebuilds(canonical, parsed):
            raise FailedError(
                f"{self.name} has an argument that changes when it is stored and read back, such "
                "as a secret type or a validator that converts twice. Its author has to fix that."
            )
        return parsed, canonical

    def _rebuilds(self, canonical: Json, parsed: BaseModel) -> bool:
        try:
            again = self._validate(canonical)
        except InvalidError:
            return False
        return all(
            getattr(again, field) == getattr(parsed, field) for field in parsed.model_fields_set
        )

    def _validate(self, values: Json) -> BaseModel:
        try:
            # As JSON, where even a strict model takes text for a date, a decimal or an enum.
            return self.arguments.model_validate_json(to_json(values))
        except ValidationError as error:
            faults = "; ".join(map(self._describe, error.errors(include_input=False)[:5]))
            raise InvalidError(f"{faults}. Correct the arguments and call again.") from None

    def _canonical(self, parsed: BaseModel) -> Json:
        dumped = parsed.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
        given = parsed.model_fields_set
        return {
            name: value
            for field, (name, value) in zip(self._fields.values(), dumped.items(), strict=True)
            if value is not None or field in given
        }

    def _by_name(self, parsed: BaseModel) -> dict[str, Any]:
        return {name: getattr(parsed, field) for name, field in self._fields.items()}

    def targets(self, arguments: BaseModel, context: Context) -> tuple[str, ...]:
        if self.effect in _LOOKS:
            return ()
        places = self._paths.resolve(self._canonical(arguments))[1] if self._label.paths else ()
        # What a plan has seen must still be so when the function runs.
        itself = [f"function:{self.name}"] if self._steps.keys() & {"plan", "undo"} else []
        return (*dict.fromkeys(place.real for place in places), *itself)

    async def plan(self, arguments: BaseModel, context: Context) -> Plan[_Work]:
        if self._only_reads and "plan" not in self._steps:
            return Plan(_ONLY_READS, _Work(self._by_name(arguments), _NOTHING_SAID, context))
        values = self._canonical(arguments)
        concerns: list[Question] = []
        if self._label.paths:
            values, places = self._paths.resolve(values)
            arguments = self._validate(values)
            if self.effect not in _LOOKS:
                concerns += self._paths.concerns_of_changing(places)
        named, said = self._by_name(arguments), _NOTHING_SAID
        if step := self._steps.get("plan"):
            said = await step.call(named, context)
            self._check(said)
        undoable = "undo" in self._steps
        if said.ask:
            concerns.append(Question("tool-asks", said.ask))
        if said.money and not (undoable or said.delay > 0):
            concerns.append(_FINAL_PAYMENT)
        return Plan(
            self._facts(values, said, concerns),
            _Work(named, said, context),
            summary=said.summary,
            precondition=_digest(said.precondition),
            receipt={"arguments": values, "saved": as_json(said.saved)} if undoable else None,
            undoable=undoable,
            delay=said.delay,
        )

    def _check(self, said: object) -> None:
        """Facts that the rules would pass over under this effect must not go unjudged."""
        if not isinstance(said, functions.Plan):
            problem = "is not a portvakt.Plan"
        elif (said.recipients or said.on_record) and self.effect in (*_LOOKS, Effect.WRITE):
            problem = 'has recipients, which needs effect="message"'
        elif said.money and self._label.effect is not Effect.MONEY:
            problem = 'moves money, which needs effect="money"'
        elif said.delay and self.effect is Effect.READ:
            problem = "delays a read"
        elif said.money and not (said.money.amount.is_finite() and said.money.amount > 0):
            raise InvalidError("The amount must be more than 0. Correct it and call again.")
        else:
            return
        raise FailedError(f"The plan of {self.name} {problem}. Its author has to fix that.")

    def _facts(self, values: Json, said: functions.Plan, concerns: list[Question]) -> Facts:
        on_record = (*self._label.fixed_audience, *said.on_record)
        audience = {"fixed_audience": (*on_record, *said.recipients)}
        visits = {"effect": Effect.FETCH} if said.urls and self.effect is Effect.READ else {}
        facts = facts_of(self._label.model_copy(update=audience | visits), values)
        return replace(
            facts,
            on_record=on_record,
            urls=(*facts.urls, *said.urls),
            text="\n".join(filter(None, (facts.text, said.text))),
            money=said.money,
            concerns=(*facts.concerns, *concerns),
        )

    async def preview(self, plan: Plan[_Work]) -> str:
        step, work = self._steps.get("preview"), plan.work
        return str(await step.call(work.arguments, work.context, work.said) or "") if step else ""

    async def apply(self, plan: Plan[_Work], context: Context) -> Result:
        returned = await self._steps["apply"].call(plan.work.arguments, context, plan.work.said)
        try:
            value = as_json(returned)
        except FailedError as error:
            logger.error("%s: %s", self.name, error.__cause__ or error)
            if self.effect in _LOOKS:
                raise
            return Result("It is done, but its result cannot be shown.", trust=Trust.OWN)
        result = result_of(value, self.trust, self._supplies.masks)
        result.origins = plan.facts.paths
        result.source = next(iter((*plan.facts.urls, *plan.facts.paths)), "")
        if (undo := self._steps.get("undo")) and "result" in undo.named:
            result.receipt = {"result": value}
        return result

    async def undo(self, receipt: Json, snapshots: Mapping[str, bytes], context: Context) -> None:
        if (step := self._steps.get("undo")) is None:
            raise FailedError(f"{self.name} no longer has an undo.")
        values = receipt["arguments"]
        if self._label.paths and self._paths.resolve(values)[0] != values:
            raise FailedError("A path that it changed now leads somewhere else.")
        given = self._by_name(self._validate(values))
        try:
            for name in step.named.keys() - given.keys():
                if name not in receipt:
                    raise FailedError(f"Its undo needs its {name}, which was not recorded.")
                parameter = step.named[name]
                hint = Any if parameter.annotation is parameter.empty else parameter.annotation
                given[name] = _read_back(receipt[name], hint)
            await step.call(given, context)
        except PortvaktError:
            raise
        except Exception:
            logger.exception("The undo of %s crashed in call %s", self.name, context.call)
            raise FailedError("Its undo crashed; the log has the details.") from None


def _read_back(stored: object, hint: Any) -> object:
    # In a tuple, since a model or dataclass alone accepts no configuration.
    adapter = TypeAdapter(tuple[hint], config=ConfigDict(val_json_bytes="base64"))
    return adapter.validate_json(to_json([stored]))[0]


def _digest(precondition: object) -> str:
    if precondition is None:
        return ""
    return hashlib.sha256(to_json(precondition, bytes_mode="base64")).hexdigest()
