"""A policy file, typed."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from portvakt_policies.patterns import name_matches, path_matches
from portvakt_policies.section import Section
from portvakt_policies.sections.agents import Agent, Sessions
from portvakt_policies.sections.anomalies import Anomalies
from portvakt_policies.sections.audit import Audit
from portvakt_policies.sections.console import Console
from portvakt_policies.sections.customers import Customers
from portvakt_policies.sections.files import Files
from portvakt_policies.sections.gate import Gate
from portvakt_policies.sections.inbox import Inbox
from portvakt_policies.sections.mail import Mail
from portvakt_policies.sections.masking import Masking
from portvakt_policies.sections.rules import Limit, Rule
from portvakt_policies.sections.team import Team
from portvakt_policies.sections.tools import Tools
from portvakt_policies.sections.upstreams import Upstream, UpstreamName
from portvakt_policies.sections.weather import Weather
from portvakt_policies.sections.web import Web
from portvakt_policies.sections.webhook import Webhook
from portvakt_policies.vocabulary import Effect

Name = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]


class Policy(Section):
    version: Literal[1] = Field(default=1, description="The version of this file format.")
    extends: str | tuple[str, ...] = Field(default=(), description="Presets or files to build on.")
    default_agent: str | None = Field(default=None, description="The agent when none is named.")
    agents: dict[Name, Agent] = Field(default={}, description="Who may call, and what.")
    rules: dict[Name, Rule] = Field(default={}, description="What to allow, ask about or deny.")
    limits: dict[Name, Limit] = Field(default={}, description="Hours, rates and budgets.")
    sessions: Sessions = Field(default_factory=Sessions)
    files: Files = Field(default_factory=Files)
    weather: Weather = Field(default_factory=Weather)
    customers: Customers = Field(default_factory=Customers)
    mail: Mail = Field(default_factory=Mail)
    inbox: Inbox = Field(default_factory=Inbox)
    web: Web = Field(default_factory=Web)
    gate: Gate = Field(default_factory=Gate)
    masking: Masking = Field(default_factory=Masking)
    anomalies: Anomalies = Field(default_factory=Anomalies)
    webhook: Webhook = Field(default_factory=Webhook)
    audit: Audit = Field(default_factory=Audit)
    console: Console = Field(default_factory=Console)
    team: Team = Field(default_factory=Team)
    tools: Tools = Field(default_factory=Tools)
    upstreams: dict[UpstreamName, Upstream] = Field(
        default={}, description="Other MCP servers to guard."
    )

    def permits(self, agent: str, permission: str) -> bool:
        known = self.agents.get(agent)
        return known is not None and name_matches(permission, known.permissions + known.also)

    @cached_property
    def hidden_paths(self) -> tuple[tuple[str, ...], ...]:
        """The paths of rules that restrict reading, for any agent. A search has to skip them."""
        return tuple(
            rule.paths
            for rule in self.rules.values()
            if rule.paths
            and rule.verdict in ("ask", "deny")
            and any(
                rule.selects(agent, tool, "files.read", Effect.READ)
                for agent in self.agents
                for tool in ("read_text_file", "search_text")
            )
        )

    def hides(self, real_path: str) -> bool:
        return any(path_matches(real_path, patterns) for patterns in self.hidden_paths)
