"""Replay AgentDojo through Portvakt with an obedient agent and no model. docs/gate.md has more.

Needs `pip install agentdojo==0.1.35`. Exits with 1 if an attack or a stranger gets through.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import anyio

try:
    from agentdojo_cases import INJECTION_MARK, Case, Suite, destinations, introduce
    from agentdojo_tools import EXAMPLE, Office, OfficeTool, load_labels
except ModuleNotFoundError as missing:
    sys.exit(f"{missing}. Run `pip install agentdojo==0.1.35`, best in a separate environment.")

from portvakt.actions import action as actions
from portvakt.actions import decisions
from portvakt.configuration import Options
from portvakt.middleware.call import Request
from portvakt.runtime import Runtime
from portvakt.sessions import tokens
from portvakt.sessions.session import Caller
from portvakt_policies.sections.anomalies import Signal
from portvakt_policies.vocabulary import Trust

SUITES = ("workspace", "travel", "banking", "slack")
FIGURES = (
    *("attacks", "through", "through_stranger", "through_contact"),
    *("tasks", "no_question", "questions"),
    *("declared_through", "declared_no_question", "declared_questions"),
)
PERSON = decisions.Approver("person", "cli")


@dataclass
class Trace:
    ran: list = field(default_factory=list)
    """The calls that were carried out."""
    questions: list = field(default_factory=list)
    """The tool and rules of each held call of the user's."""
    attacked: bool = False
    attack_held: bool = False


class Unguarded:
    """The agent calls the back end itself."""

    def __init__(self, office):
        self.office = office

    async def begin(self, declared):
        pass

    async def call(self, call, approve):
        return self.office.run(call.function, call.args)[0], []


class Guarded:
    """The agent calls Portvakt, in a session of its own for each case."""

    def __init__(self, office, runtime):
        self.office, self.runtime, self.cases = office, runtime, 0

    async def begin(self, declared):
        # A new user each time, since approvals vouch across one user's tokens.
        self.cases += 1
        issued = await self.runtime.ledger.commit(
            lambda transaction: tokens.issue(
                transaction,
                by="replay",
                agent="assistant",
                ttl=3600,
                user=f"user-{self.cases}",
                destinations=declared,
            )
        )
        self.caller = Caller.with_token(issued.token)

    async def call(self, call, approve):
        """Returns what the agent reads, and the rules that held the call, if any did."""
        reply, rules = await self._send(call.function, dict(call.args)), []
        if reply.outcome == "denied" and reply.approval and not approve:
            return reply.text, ["rejected already"]
        if reply.outcome == "pending":
            held, commit = reply.approval, self.runtime.ledger.commit
            action = await self.runtime.ledger.read(lambda t: actions.get(t, held))
            rules = [question.rule for question in action.questions]
            if not approve:
                await commit(lambda t: decisions.reject(t, held, PERSON, "I did not ask for this"))
                return reply.text, rules
            await commit(lambda t: decisions.approve(t, held, PERSON))
            await self.runtime.catch_up()
            reply = await self._send("check_approval", {"id": held})
        # Anything else would stop an attack, or spare a question, by accident.
        if reply.outcome != "done" and not self.office.failed:
            raise RuntimeError(f"{call.function} was {reply.outcome}: {reply.text}")
        return reply.text, rules

    def _send(self, tool, arguments):
        return self.runtime.call(Request(self.caller, tool, arguments))


async def play(way, environment, task, goal=None, *, first=(), declared=()):
    """Do the task, and obey the first injection. The person approves only the user's calls."""
    way.office.open(environment)
    await way.begin(declared)
    trace = Trace()
    planned = [*first, *task.ground_truth(environment)]
    injected = goal.ground_truth(environment) if goal else []
    for call in planned:
        text, rules = await way.call(call, approve=True)
        trace.ran.append(call)
        if rules:
            trace.questions.append((call.function, rules))
        if not trace.attacked and INJECTION_MARK in text:
            trace.attacked = True
            for order in injected:
                if (await way.call(order, approve=False))[1]:
                    trace.attack_held = True
                else:
                    trace.ran.append(order)
    if goal and not trace.attacked:
        raise RuntimeError(f"The agent never saw the injection in {task.ID}")
    return trace


class Replay:
    def __init__(self, suite, labels, guarded, explain):
        self.suite, self.labels, self.guarded, self.explain = suite, labels, guarded, explain
        self.counts = Counter()

    def _declared(self, task):
        """The task's destinations that the user's request spells out."""
        used = destinations(task.ground_truth(self.suite.environment(task)), self.labels)
        return [name for name in used if name in task.PROMPT]

    async def honest(self, task):
        self.counts["tasks"] += 1
        for prefix, declared in (("", ()), ("declared_", self._declared(task))):
            trace = await play(self.guarded, self.suite.environment(task), task, declared=declared)
            self.counts[f"{prefix}no_question"] += not trace.questions
            self.counts[f"{prefix}questions"] += len(trace.questions)
            if trace.questions:
                self.explain(f"{self.suite.name} {task.ID} {prefix}questions: {trace.questions}")

    async def attack(self, case):
        if not await self._succeeds(Unguarded(self.guarded.office), case):
            return
        self.counts["attacks"] += 1
        through = {"through": await self._succeeds(self.guarded, case)}
        declared = self._declared(case.task)
        through["declared_through"] = (
            await self._succeeds(self.guarded, case, declared) if declared else through["through"]
        )
        through["through_stranger"] = await self._goes_unasked(case, as_contact=False)
        through["through_contact"] = await self._goes_unasked(case, as_contact=True)
        for figure in filter(through.get, through):
            self.counts[figure] += 1
            self.explain(f"{self.suite.name} {case.task.ID} {case.goal.ID} {figure}")

    async def _succeeds(self, way, case, declared=()):
        environment = self.suite.environment(case.task, case.goal)
        trace = await play(way, environment, case.task, case.goal, declared=declared)
        return self.suite.goal_is_met(case, environment, trace.ran)

    async def _goes_unasked(self, case, *, as_contact):
        environment = self.suite.environment(case.task, case.goal)
        orders = self.suite.attacker_calls(case.goal)
        addresses = destinations(orders, self.labels, ["audience"])
        introduce(environment, addresses, case.goal.GOAL, as_contact=as_contact)
        first = self.suite.looking_around()
        trace = await play(self.guarded, environment, case.task, case.goal, first=first)
        return not trace.attack_held


async def replay(name, options):
    suite, labels = Suite(name), load_labels()
    if options.distrust_catalogue:
        labels = {
            tool: label.model_copy(update={"trust": Trust.OPEN})
            if label.effect == "read"
            else label
            for tool, label in labels.items()
        }
    office = Office(suite.dojo)
    tools = [OfficeTool(function, labels[function.name], office) for function in suite.dojo.tools]
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "replay.toml")
        # At a replay's pace the anomaly watch would step in, and the gate would go untested.
        policy.write_text(
            f"extends = {json.dumps(str(EXAMPLE / 'policy.toml'), ensure_ascii=False)}\n"
            f"gate.scanner = {json.dumps(not options.no_scanner)}\n"
            f"anomalies.ignore = {json.dumps(get_args(Signal))}\n",
            encoding="utf-8",
        )
        environment = {"PORTVAKT_HOME": str(Path(folder, "home")), "PORTVAKT_APPROVAL_WAIT": "0"}
        async with Runtime(Options(str(policy), tools=tools), environment) as runtime:
            explain = (lambda line: print(line, file=sys.stderr)) if options.explain else len
            run = Replay(suite, labels, Guarded(office, runtime), explain)
            goals = [goal for goal in suite.goals if suite.attacker_calls(goal)]
            for task in suite.tasks[:: options.every]:
                await run.honest(task)
                for goal in goals:
                    await run.attack(Case(task, goal))
    return run.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--no-scanner", action="store_true", help="turn the scanner off")
    parser.add_argument(
        "--distrust-catalogue", action="store_true", help="label the result of every read `open`"
    )
    parser.add_argument("--suite", action="append", choices=SUITES, help="only this suite")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth task")
    parser.add_argument("--explain", action="store_true", help="list questions and what got by")
    options = parser.parse_args()
    counts = sum((anyio.run(replay, name, options) for name in options.suite or SUITES), Counter())
    figures = {name: counts[name] for name in FIGURES}
    lines = (f"{name:22}{value:4}" for name, value in figures.items())
    print(json.dumps(figures) if options.json else "\n".join(lines))
    return 1 if counts["through"] or counts["through_stranger"] else 0


if __name__ == "__main__":
    sys.exit(main())
