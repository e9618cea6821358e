"""The `[rules.NAME]` and `[limits.NAME]` tables."""

from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from portvakt_policies.patterns import name_matches
from portvakt_policies.section import Duration, Section, TimeZone
from portvakt_policies.vocabulary import Effect

Names = tuple[str, ...]
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
BudgetScope = Literal["call", "order", "customer", "session", "agent"]
_CLOCK = r"([01]?\d|2[0-4]):[0-5]\d"


class Selector(Section):
    """Which calls a rule or limit is about. A key that is left out selects all."""

    enabled: bool = Field(default=True, description="False turns off an inherited entry.")
    agents: Names = Field(default=(), description="Agents by name.")
    tools: Names = Field(default=(), description="Tools by name.")
    permissions: Names = Field(default=(), description="Tools by the permission that they need.")
    effects: tuple[Effect, ...] = Field(default=(), description="Tools by their effect.")

    def selects(self, agent: str, tool: str, permission: str, effect: Effect) -> bool:
        names = ((agent, self.agents), (tool, self.tools), (permission, self.permissions))
        return (
            self.enabled
            and (not self.effects or effect in self.effects)
            and all(not patterns or name_matches(name, patterns) for name, patterns in names)
        )


class Condition(Section):
    one_of: Names = Field(default=(), description="The value matches one of these patterns.")
    none_of: Names = Field(default=(), description="The value matches none of these patterns.")
    above: Decimal | None = Field(default=None, description="The number is greater than this.")
    at_most: Decimal | None = Field(default=None, description="The number is this or less.")


class Rule(Selector):
    paths: Names = Field(default=(), description="Globs on the real paths that a call touches.")
    hosts: Names = Field(default=(), description="Hosts that a call visits.")
    recipients: Names = Field(default=(), description="Addresses that a call writes to.")
    arguments: dict[str, Condition] = Field(default={}, description="Conditions by argument.")
    tainted: bool = Field(default=False, description="Only after open or suspect content was read.")

    verdict: Literal["allow", "ask", "deny"] | None = Field(
        default=None, description="Deny beats ask, which beats allow."
    )
    message: str = Field(default="", description="Shown to the model and the approver.")
    answers: Names = Field(default=(), description="Further built-in questions that `allow` skips.")
    grantable: bool = Field(default=True, description="Whether a grant can answer this `ask`.")
    bind: Names = Field(default=(), description="Arguments that such a grant is bound to.")

    require_reason: bool = Field(default=False, description="The agent has to give a `reason`.")
    in_host: bool | None = Field(default=None, description="The host's user may decide.")
    self_approval: bool | None = Field(
        default=None, description="People may approve calls made on their own behalf."
    )
    approvers: Names = Field(default=(), description="Who may decide: names, or `group:NAME`.")
    expire_after: Duration | None = Field(default=None, description="How long a call stays held.")

    @property
    def has_conditions(self) -> bool:
        return bool(self.paths or self.hosts or self.recipients or self.arguments or self.tainted)

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        terms = {"require_reason", "in_host", "self_approval", "approvers", "expire_after"}
        if self.enabled and self.verdict is None and not terms & self.model_fields_set:
            raise ValueError('this rule does nothing; add verdict = "allow", "ask" or "deny"')
        if self.tainted and self.verdict == "allow":
            raise ValueError('taint can only tighten; use it with "ask" or "deny"')
        if self.require_reason and self.has_conditions:
            raise ValueError("require_reason goes with agents, tools, permissions and effects only")
        return self


class Limit(Selector):
    hours: str | None = Field(
        default=None, pattern=f"^{_CLOCK} ?- ?{_CLOCK}$", description='Open hours: "08:00-17:00".'
    )
    days: tuple[Annotated[Day, BeforeValidator(lambda day: str(day).lower()[:3])], ...] = Field(
        default=(), description="Open days."
    )
    timezone: TimeZone | None = Field(default=None, description="The zone of hours and days.")
    calls_per_minute: int | None = Field(default=None, ge=1, description="For each agent.")
    budget: Decimal | None = Field(default=None, ge=0, description="Money that needs no question.")
    currency: Annotated[str, BeforeValidator(lambda code: str(code).upper())] | None = Field(
        default=None, description="The budget's currency."
    )
    per: tuple[BudgetScope, ...] = Field(
        default=("order", "customer"),
        min_length=1,
        description="What adds up against the budget: an order for good, the others over 24 hours.",
    )
    over_budget: Literal["ask", "deny"] = Field(default="ask", description="What happens past it.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.enabled:
            return self
        if (self.hours or self.days) and not self.timezone:
            raise ValueError('hours and days need a zone, such as timezone = "Europe/Oslo"')
        if self.budget is not None and not self.currency:
            raise ValueError('a budget needs its currency, such as currency = "USD"')
        if not (self.hours or self.days or self.calls_per_minute or self.budget is not None):
            raise ValueError("this limits nothing; add hours, days, calls_per_minute or budget")
        return self
