"""Calls taken through the real guards as far as the decision, and no further.

They run on an empty store in a scratch folder: each is the first call of its session, with no
grants and nothing spent. Tools only plan, which reads the real folders and back ends.
"""

import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Literal

from portvakt.configuration import Options
from portvakt.console import desktop
from portvakt.home import Home
from portvakt.middleware.call import Call, Request
from portvakt.middleware.decide import foresee, only_looks
from portvakt.middleware.identify import identify
from portvakt.middleware.permit import permit
from portvakt.middleware.validate import validate
from portvakt.protocol.upstream import mounted
from portvakt.runtime import Runtime
from portvakt_policies.built_in import PERMISSION_OF
from portvakt_policies.decision import Decision
from portvakt_policies.errors import DeniedError, PortvaktError
from portvakt_policies.hours import is_open, opening_times
from portvakt_policies.vocabulary import Facts, Json, Question, Terms
from portvakt_tools.contract import Plan

Outcome = Literal["allow", "ask", "deny", "invalid", "failed"]
_OF_THE_REAL_STORE = ("PORTVAKT_DATABASE_URL", "PORTVAKT_SIGNING_KEY", "PORTVAKT_SIGNING_KEY_FILE")


@dataclass(frozen=True)
class Trial:
    tool: str
    arguments: Json | None
    """None if they are not known. Then only the permission and the hours are judged."""
    agent: str | None = None
    customer: str | None = None
    tainted: bool = False
    at: float | None = None


@dataclass(frozen=True)
class Verdict:
    decision: Outcome
    rule: str
    why: str = ""
    questions: tuple[Question, ...] = ()
    terms: Terms | None = None
    summary: str = ""
    staged_for: float = 0
    undoable: bool = False
    unplanned: str = ""
    """Why the tool made no plan, if the rules were asked all the same."""


class Rehearsal:
    def __init__(self, runtime: Runtime, stack: AsyncExitStack) -> None:
        self._runtime, self._stack = runtime, stack
        self._has_mounted = False
        self.configuration = runtime.configuration

    async def knows(self, tool: str) -> bool:
        """Upstreams are started, and asked for their tools, only once one of those is wanted."""
        upstream, is_prefixed, _ = tool.partition("__")
        if (
            is_prefixed
            and upstream in self.configuration.policy.upstreams
            and not self._has_mounted
        ):
            self._has_mounted = True
            await self._stack.enter_async_context(mounted(self._runtime, wait=True))
        return tool in self.configuration.tools or tool in PERMISSION_OF

    async def judge(self, trial: Trial, *, without_a_plan: bool = False) -> Verdict:
        """`without_a_plan` lets the rules judge a call that its tool can no longer plan."""
        caller = self._runtime.local_caller(trial.agent, trial.customer)
        await self.knows(trial.tool)
        call = Call(self._runtime, Request(caller, trial.tool, trial.arguments))
        try:
            await identify(call)
            call.session.tainted = trial.tainted
            permit(call)
            if trial.arguments is not None:
                validate(call)
            _check_hours(call, trial.at or time.time())
            unplanned = await _plan(call, trial, without_a_plan)
            decision = Decision(call.rule) if only_looks(call) else await foresee(call)
        except PortvaktError as error:
            outcomes: dict[str, Outcome] = {"denied": "deny", "invalid": "invalid"}
            outcome = outcomes.get(error.code, "failed")
            rule = error.rule or ("validation" if outcome == "invalid" else "tool")
            return Verdict(outcome, rule, self.configuration.masks.mask(str(error)))
        plan = call.plan
        summary = self.configuration.masks.mask(plan.summary)
        runs = Verdict(
            "allow", decision.rule, summary=summary, undoable=plan.undoable, unplanned=unplanned
        )
        if not decision.questions:
            return replace(runs, staged_for=plan.delay)
        return replace(
            runs,
            decision="ask",
            why=" ".join(question.why for question in decision.questions),
            questions=decision.questions,
            terms=call.rules.terms(call.values, plan.facts, trial.tainted),
        )


def _check_hours(call: Call, at: float) -> None:
    for name, limit in call.rules.limits.items():
        if not is_open(limit, at):
            why = f"{call.tool.name} may be used only {opening_times(limit)}."
            raise DeniedError(why, rule=name)


async def _plan(call: Call, trial: Trial, optional: bool) -> str:
    tool = call.tool
    if trial.arguments is None:
        call.values, call.plan = {}, Plan(Facts(tool.effect), None)
        return "the log does not hold all of its arguments"
    try:
        call.plan = await tool.plan(call.arguments, call.context)
    except PortvaktError as error:
        if not optional or isinstance(error, DeniedError):
            raise
        # An edit that has been made no longer fits its file, but its path can still be judged.
        on_files = tool.permission.startswith("files.")
        paths = tool.targets(call.arguments, call.context) if on_files else ()
        call.plan = Plan(Facts(tool.effect, paths), None)
        return "it cannot be planned as things are now"
    return ""


@asynccontextmanager
async def rehearsing(options: Options, environment: Mapping[str, str]) -> AsyncIterator[Rehearsal]:
    home = Home.find(environment)
    options = replace(options, tools=desktop.tools(home, environment), protected=(home.root,))
    kept = {name: it for name, it in environment.items() if name not in _OF_THE_REAL_STORE}
    with tempfile.TemporaryDirectory(prefix="portvakt-", ignore_cleanup_errors=True) as scratch:
        # Never entered, so that nothing runs in the background, ships or sends news.
        runtime = Runtime(options, kept | {"PORTVAKT_HOME": scratch})
        try:
            async with AsyncExitStack() as stack:
                yield Rehearsal(runtime, stack)
        finally:
            await runtime.configuration.close()
            await runtime.ledger.close()
            runtime.state.database.close()
