"""The decision on one call: run it, ask a person, or refuse. Deny beats ask beats allow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from portvakt_policies.conditions import holds
from portvakt_policies.errors import DeniedError
from portvakt_policies.policy import Policy
from portvakt_policies.sections.rules import Rule
from portvakt_policies.subjects import subjects_of
from portvakt_policies.vocabulary import Effect, Facts, Json, Money, Question, Terms

_NEEDS_A_PERSON = {
    Effect.DELETE: "It deletes something.",
    Effect.GRANT: "It changes who has access.",
    Effect.DEPLOY: "It deploys or runs code.",
    Effect.IRREVERSIBLE: "It changes something, and cannot be undone.",
}
_STAYS_LOCAL = (Effect.READ, Effect.WRITE, Effect.DELETE)
# What `allow` answers without naming it: the questions that a call's effect alone raises.
_ANSWERED_BY_ALLOW = {*_NEEDS_A_PERSON, "money", "new-recipient", "new-host"}
_BUDGET_WORDING = {
    "call": "in one call",
    "order": "on this order",
    "customer": "to this customer in 24 hours",
    "session": "in this session in 24 hours",
    "agent": "by this agent in 24 hours",
}


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the store knows about a call's circumstances."""

    tainted: bool = False
    gate: tuple[Question, ...] = ()
    alerts: tuple[str, ...] = ()
    overwrites_unseen: bool = False
    repeats: str = ""
    """An earlier call that this one would do again."""
    spent: Mapping[str, Decimal] = field(default_factory=dict)
    """Money paid or on its way before this call, by budget scope."""


@dataclass(frozen=True, slots=True)
class Decision:
    """A call that is not refused. It runs if there are no questions."""

    rule: str
    questions: tuple[Question, ...] = ()


class ToolRules:
    """The part of a policy that concerns one agent's use of one tool."""

    def __init__(self, policy: Policy, agent: str, tool: str, permission: str, effect: Effect):
        subject = (agent, tool, permission, effect)
        self.permitted = not permission or policy.permits(agent, permission)
        self._rules = {name: rule for name, rule in policy.rules.items() if rule.selects(*subject)}
        self._verdicts = {name: rule for name, rule in self._rules.items() if rule.verdict}
        self.limits = {name: it for name, it in policy.limits.items() if it.selects(*subject)}
        self.requires_reason = any(rule.require_reason for rule in self._rules.values())
        self.always_denied = any(
            rule.verdict == "deny" and not rule.has_conditions for rule in self._rules.values()
        )
        self._by_permission = Decision(f"permission:{permission}" if permission else "built-in")

    def decide(self, arguments: Json, facts: Facts, evidence: Evidence) -> Decision:
        """Raises DeniedError for a refusal."""
        if facts.effect is Effect.READ and not (self._verdicts or facts.concerns or evidence.gate):
            return self._by_permission
        matching = {
            name: rule
            for name, rule in self._verdicts.items()
            if holds(rule, arguments, facts, evidence.tainted)
        }
        for name, rule in matching.items():
            if rule.verdict == "deny":
                advice = rule.message or "Do not look for a way round it; tell the user."
                raise DeniedError(f"The rule {name!r} forbids this call. {advice}", rule=name)
        allowing = {name: rule for name, rule in matching.items() if rule.verdict == "allow"}
        waived = {
            name for rule in allowing.values() for name in (*_ANSWERED_BY_ALLOW, *rule.answers)
        }
        questions = (
            *(
                question
                for question in self._built_in_questions(facts, evidence)
                if not (question.waivable and question.rule in waived)
            ),
            *(
                _question_of(name, rule, arguments, facts)
                for name, rule in matching.items()
                if rule.verdict == "ask"
            ),
        )
        if questions:
            return Decision(questions[0].rule, questions)
        return Decision(next(iter(allowing))) if allowing else self._by_permission

    def terms(self, arguments: Json, facts: Facts, tainted: bool) -> Terms:
        """Who may answer, and for how long. Where rules differ, the strictest counts."""
        rules = [rule for rule in self._rules.values() if holds(rule, arguments, facts, tainted)]
        lives = [rule.expire_after for rule in rules if rule.expire_after is not None]
        return Terms(
            in_host={rule.in_host for rule in rules} - {None} == {True},
            self_approval={rule.self_approval for rule in rules} - {None} == {True},
            approvers=tuple(rule.approvers for rule in rules if rule.approvers),
            expire_after=min(lives, default=Terms().expire_after),
        )

    def _built_in_questions(self, facts: Facts, evidence: Evidence) -> Iterator[Question]:
        yield from facts.concerns
        if why := _NEEDS_A_PERSON.get(facts.effect):
            grantable = facts.effect is not Effect.DEPLOY
            yield Question(facts.effect.value, why, subjects_of(facts) if grantable else ())
        if facts.effect is Effect.MONEY:
            yield from self._money_questions(facts.money, evidence)
        yield from evidence.gate
        if evidence.overwrites_unseen:
            why = "It replaces a file whose whole present content this session has not read."
            yield Question("unseen-overwrite", why, subjects_of(facts))
        if evidence.repeats:
            why = f"It repeats call {evidence.repeats}, so the same thing could happen twice."
            yield Question("repeat", why)
        if evidence.alerts and facts.effect not in _STAYS_LOCAL:
            yield Question("anomaly", " ".join(evidence.alerts))

    def _money_questions(self, money: Money | None, evidence: Evidence) -> Iterator[Question]:
        if evidence.tainted:
            yield Question(
                "tainted", "It moves money after this session read open or suspect text."
            )
        if money is None:
            yield Question("money", "It moves money.")
            return
        on_order = evidence.spent.get("order", Decimal(0))
        if money.ceiling is not None and on_order + money.amount > money.ceiling:
            raise DeniedError(
                f"Only {max(money.ceiling - on_order, 0)} {money.currency} of this order is left, "
                "counting refunds that are waiting to settle. Ask for that much or less.",
                rule="more-than-paid",
            )
        budgets = [
            (name, limit, limit.budget)
            for name, limit in self.limits.items()
            if limit.budget is not None and limit.currency == money.currency.upper()
        ]
        if not money.order or not any(limit.over_budget == "ask" for _, limit, _ in budgets):
            yield Question(
                "money", f"It moves {money.amount} {money.currency}, outside any budget."
            )
        for name, limit, budget in budgets:
            for scope in limit.per:
                total = evidence.spent.get(scope, Decimal(0)) + money.amount
                if total <= budget:
                    continue
                why = (
                    f"It makes {total} {money.currency} {_BUDGET_WORDING[scope]}, "
                    f"over the limit of {budget}."
                )
                if limit.over_budget == "deny":
                    raise DeniedError(f"{why} Tell the user.", rule=name)
                yield Question(name, why, waivable=False)
                break


def _question_of(name: str, rule: Rule, arguments: Json, facts: Facts) -> Question:
    bound = [(argument, arguments.get(argument)) for argument in rule.bind]
    subjects = subjects_of(facts, bound) if rule.grantable else ()
    return Question(name, rule.message or f"The rule {name!r} asks for a person.", subjects)
