"""What the author of a tool writes: a decorated function, and perhaps its plan and its undo."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any, Generic, Literal, ParamSpec, TypeVar, overload

from pydantic import ValidationError

from portvakt_policies.errors import SetupError
from portvakt_policies.sections.labels import Label
from portvakt_policies.vocabulary import Effect, Money, Trust
from portvakt_tools.contract import Context
from portvakt_tools.functions_arguments import Signature, arguments_model, completed, schema_of

P = ParamSpec("P")
R = TypeVar("R")
StepT = TypeVar("StepT", bound=Callable[..., Any])
Names = str | Sequence[str]
EffectName = Literal[
    "read", "write", "message", "fetch", "money", "delete", "grant", "deploy", "irreversible"
]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What one call would do, beyond what its arguments say. Making one must change nothing."""

    summary: str = ""
    """One plain sentence for a person."""
    precondition: object = None
    """The state that a person would be approving. If it changes, the approval lapses."""
    saved: Any = None
    """What the undo needs. It is on disk before the function runs."""
    recipients: Sequence[str] = ()
    """Who will read the message."""
    on_record: Sequence[str] = ()
    """Recipients from your own records, never from an argument. They need no question."""
    urls: Sequence[str] = ()
    """Addresses that will be visited."""
    text: str = ""
    """What the recipients will read, beyond the arguments."""
    money: Money | None = None
    ask: str = ""
    """Why a person has to decide on this call, if so. The model is shown this too."""
    delay: float = 0
    """Seconds for which the call is staged, and can be cancelled, before it runs."""

    def __post_init__(self) -> None:
        for name in ("recipients", "on_record", "urls"):
            object.__setattr__(self, name, _tuple(getattr(self, name)))


class Function(Generic[P, R]):
    """A function that `tool` has decorated. Calling it directly passes no guard."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str,
        description: str,
        permission: str,
        label: Label,
        needs_customer: bool,
    ) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self.name, self.description, self.permission = name, description, permission
        self.needs_customer = needs_customer
        self.steps = {"apply": Signature(function, (Context, Plan))}
        self.arguments = arguments_model(name, self.steps["apply"])
        self.schema = schema_of(self.arguments)
        self.label = completed(name, label, self.schema)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def plan(self, step: StepT) -> StepT:
        """Decorates a function of any of the tool's arguments that returns a `Plan`."""
        return self._add("plan", step, (Context,))

    def preview(self, step: StepT) -> StepT:
        """Decorates a function that returns the exact effect as text, for an approver."""
        return self._add("preview", step, (Context, Plan))

    def undo(self, step: StepT) -> StepT:
        """Decorates a function that takes a call back. It may also take `saved` and `result`."""
        return self._add("undo", step, (Context,), ("saved", "result"))

    def _add(
        self, role: str, step: StepT, supplied: tuple[type, ...], more: tuple[str, ...] = ()
    ) -> StepT:
        signature = Signature(step, supplied)
        offered = [*self.steps["apply"].named, *more]
        for name in signature.named:
            if offered.count(name) != 1:
                problem = "which means two things" if name in offered else "which it is not given"
                raise SetupError(
                    f"The {role} of {self.name} takes {name!r}, {problem}. "
                    f"Rename it; there are: {', '.join(offered) or 'no arguments'}."
                )
        if role in self.steps:
            raise SetupError(f"{self.name} already has its {role}. Remove one of them.")
        self.steps[role] = signature
        return step


@overload
def tool(function: Callable[P, R], /) -> Function[P, R]: ...


@overload
def tool(
    *,
    permission: str | None = None,
    effect: Effect | EffectName = ...,
    trust: Trust | Literal["own", "shared", "open"] = ...,
    name: str | None = None,
    description: str | None = None,
    needs_customer: bool = False,
    audience: Names = (),
    fixed_audience: Names = (),
    urls: Names = (),
    paths: Names = (),
    text: Names = (),
    unsent: Names = (),
    attachments: Names = (),
    bound: Names = (),
) -> Callable[[Callable[P, R]], Function[P, R]]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    permission: str | None = None,
    effect: str = Effect.IRREVERSIBLE,
    trust: str = Trust.OPEN,
    name: str | None = None,
    description: str | None = None,
    needs_customer: bool = False,
    **meanings: Names,
) -> Any:
    """Make a tool of a sync or async function with typed parameters.

    With nothing said, it needs the permission `tools.NAME`, a person decides on each call, and
    its result is treated as text from strangers. The keys from `audience` on name arguments, as
    in a policy's labels.
    """

    def decorate(function: Callable[P, R]) -> Function[P, R]:
        called = str(getattr(function, "__name__", "")) if name is None else name
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", called):
            raise SetupError(
                f"Hosts refuse the tool name {called!r}. "
                "Give name= up to 64 of the characters A-Z, a-z, 0-9, _ and -."
            )
        needed = f"tools.{called}" if permission is None else permission
        # An empty permission would be everybody's.
        if not re.fullmatch(r"[\w.-]{1,100}", needed):
            raise SetupError(f'{called}: {needed!r} is no permission. Write it like "notes.read".')
        try:
            named = {key: _tuple(names) for key, names in meanings.items()}
            label = Label.model_validate({"effect": effect, "trust": trust} | named)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ": ".join([called, *map(str, fault["loc"][:1])])
            raise SetupError(f"{where}: {fault['msg'].removeprefix('Value error, ')}.") from None
        about = description or inspect.getdoc(function) or called.replace("_", " ")
        return Function(function, called, about, needed, label, needs_customer)

    if function is not None and not callable(function):
        raise SetupError(f"Give @tool its settings by keyword: @tool(permission={function!r}).")
    return decorate if function is None else decorate(function)


def _tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
