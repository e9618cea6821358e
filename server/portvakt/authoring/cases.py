"""Test cases for a policy: `NAME.tests.toml` beside `NAME.toml`."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, AwareDatetime, Field

from portvakt.authoring.rehearsal import Outcome, Rehearsal, Trial, Verdict, rehearsing
from portvakt.configuration import Options
from portvakt_policies.errors import InvalidError, SetupError
from portvakt_policies.loading import load_policy, read_toml, validated
from portvakt_policies.section import Section, VariableName

SUFFIX = ".tests.toml"


def _inside(name: str) -> str:
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts or not path.parts:
        raise ValueError('this file would lie outside the scratch folder; name it like "a/b.txt"')
    return name


class Case(Section):
    name: str = ""
    tool: str
    arguments: dict[str, Any] = Field(default={})
    agent: str | None = None
    customer: str | int | None = None
    tainted: bool = False
    at: AwareDatetime | None = None
    expect: Outcome
    rule: str | None = None


class Cases(Section):
    version: Literal[1] = 1
    files: dict[Annotated[str, AfterValidator(_inside)], str] = Field(default={})
    environment: dict[VariableName, str] = Field(default={})
    case: tuple[Case, ...] = Field(min_length=1)


class Run(NamedTuple):
    case: Case
    verdict: Verdict

    @property
    def passed(self) -> bool:
        rules = [None, self.verdict.rule, *(it.rule for it in self.verdict.questions)]
        return self.verdict.decision == self.case.expect and self.case.rule in rules


def find_pair(policy: str, cases: str | None) -> tuple[str, Path]:
    """The policy and its cases, whichever of them was named."""
    if cases is not None:
        return policy, Path(cases)
    if policy.lower().endswith(SUFFIX):
        return policy[: -len(SUFFIX)] + ".toml", Path(policy)
    if not os.path.isabs(load_policy(policy).name):
        raise SetupError(f"{policy} is a preset, with no cases beside it. Name some with --cases.")
    beside = Path(policy).expanduser().with_suffix(SUFFIX)
    if not beside.exists():
        raise SetupError(
            f"There are no cases in {beside}. Write one there, like this:\n[[case]]\n"
            'tool = "calculate"\narguments = { expression = "1 + 1" }\nexpect = "allow"'
        )
    return policy, beside


async def run_cases(policy: str, path: Path, environment: Mapping[str, str]) -> list[Run]:
    content = read_toml(path)
    cases = validated(Cases, content, [(path, content)])
    with tempfile.TemporaryDirectory(prefix="portvakt-") as folder:
        for name, text in cases.files.items():
            try:
                (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(text.encode())
            except (OSError, ValueError) as error:
                raise SetupError(f"{path}: files: cannot make {name!r}: {error}.") from None
        options = Options(policy, [folder] if cases.files else [])
        async with rehearsing(options, {**environment, **cases.environment}) as rehearsal:
            return [Run(case, await _judge(rehearsal, case, path)) for case in cases.case]


async def _judge(rehearsal: Rehearsal, case: Case, path: Path) -> Verdict:
    customer = None if case.customer is None else str(case.customer)
    at = case.at.timestamp() if case.at else None
    try:
        return await rehearsal.judge(
            Trial(case.tool, case.arguments, case.agent, customer, case.tainted, at)
        )
    except InvalidError as error:
        raise SetupError(f"{path}: case {case.name or case.tool!r}: agent: {error}") from None
