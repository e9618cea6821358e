"""A policy put to work: its deployment, its tools, and who may use which."""

import hmac
import importlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from portvakt.actions.checking import CHECK_APPROVAL
from portvakt.deployment import Deployment
from portvakt.home import Home
from portvakt.scanning.masks import Masker
from portvakt.sessions.session import Session
from portvakt_policies.built_in import BUILT_IN
from portvakt_policies.decision import ToolRules
from portvakt_policies.errors import SetupError
from portvakt_policies.loading import load_policy
from portvakt_policies.names import KnownTool, check_names
from portvakt_policies.patterns import name_matches
from portvakt_policies.vocabulary import Effect
from portvakt_tools.contract import AnyTool, Supplies

if TYPE_CHECKING:
    from portvakt_tools.functions import Function


@dataclass(frozen=True)
class Options:
    """What the command line or an application asks for."""

    policy: str = "desktop"
    folders: Sequence[str] = ()
    wrapped: Sequence[str] = ()
    """A wrapped command or address. With one, the built-in tools are left out."""
    tools: Sequence[AnyTool] = ()
    protected: Sequence[Path] = ()
    """Further paths that no tool may reach."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """What else tells this deployment from others."""
    functions: "Sequence[Function[..., Any]]" = ()
    """An application's decorated functions."""
    check_names: bool = True
    """False where the policy may name tools that another process brings."""


@dataclass(frozen=True)
class Access:
    """What one kind of session may use."""

    tools: dict[str, tuple[AnyTool, ToolRules]]
    permissions: frozenset[str]
    sends_text: bool


@dataclass
class Configuration:
    options: Options
    home: Home
    environment: Mapping[str, str]
    _offered: dict[str, Sequence[AnyTool]] = field(default_factory=dict)
    _access: dict[tuple[object, ...], Access] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.loaded = load_policy(self.options.policy)
        self.policy = self.loaded.policy
        self.masks = Masker(derived_key(self.home, "masks"), self.policy.masking)
        named = tuple(_absolute(folder) for folder in self.options.folders)
        folders = dict.fromkeys([*named, *map(_absolute, self.policy.files.folders)])
        self.supplies = Supplies(
            self.policy,
            self.environment,
            tuple(map(Path, folders)),
            protected=self._protected(),
            storage=self.home.folder("tools"),
            masks=self.masks,
        )
        self._addresses = dict(self.options.addresses)
        self._built: dict[str, list[AnyTool]] = {}
        agents = () if self.options.wrapped else self.policy.agents
        for package, tools in BUILT_IN.items():
            # A package that no agent may use is not even loaded.
            if any(self.policy.permits(agent, it) for agent in agents for it in {*tools.values()}):
                self._build(f"portvakt_tools.{package}")
        if self.policy.tools.load or self.options.functions:
            from portvakt_tools.functions_loading import build

            self._built["functions"] = build(self.supplies, self.options.functions)
        if "portvakt_tools.files" not in self._built:
            named = ()
        self.deployment = Deployment(
            self.loaded.name, named, tuple(self.options.wrapped), self._addresses
        )
        self._own = [tool for tools in self._built.values() for tool in tools]
        asks = any(rule.verdict == "ask" for rule in self.policy.rules.values())
        self.never_held = {
            it.name for it in self._own if it.effect is Effect.READ and not (asks or it.needs_host)
        }
        """Tools that need nothing from the host while they run."""
        self._own += [*self.options.tools, CHECK_APPROVAL]
        self.tools = _by_name(self._own)
        if self.options.check_names and os.path.isabs(self.loaded.name):
            self.check_names(complete=not (self.options.wrapped or self.policy.upstreams))

    def reloaded(self) -> "Configuration":
        return Configuration(
            replace(self.options, policy=self.loaded.name), self.home, self.environment
        )

    def _protected(self) -> tuple[Path, ...]:
        tls = self.policy.team.tls
        named = (
            self.home.root,
            *self.options.protected,
            *(path for path, _ in self.loaded.layers),
            self.environment.get("PORTVAKT_SIGNING_KEY_FILE"),
            self.policy.audit.file,
            *self.policy.tools.load,
            tls.key_file if tls else None,
        )
        return tuple(Path(path).expanduser().resolve() for path in named if path)

    def _build(self, package: str) -> None:
        module = importlib.import_module(package)
        self._built[package] = module.build(self.supplies)
        if package == "portvakt_tools.customers":
            self._addresses |= module.addresses(self.policy, self.environment)

    def check_names(self, *, complete: bool) -> None:
        with_conditions = any(rule.arguments or rule.bind for rule in self.policy.rules.values())
        known = {
            name: KnownTool(
                tool.permission, tool.schema.get("properties", ()) if with_conditions else None
            )
            for name, tool in self.tools.items()
        }
        check_names(self.loaded, known, complete=complete)

    def offer(self, source: str, tools: Sequence[AnyTool]) -> None:
        """Replace the tools that another server brings."""
        offered = self._offered | {source: tools}
        self.tools = _by_name([*self._own, *(tool for each in offered.values() for tool in each)])
        self._offered = offered
        self._access = {}

    @property
    def offered(self) -> Mapping[str, Sequence[AnyTool]]:
        return self._offered

    def access(self, session: Session) -> Access:
        kind = (session.agent, session.permissions, session.customer is not None)
        if (access := self._access.get(kind)) is None:
            if len(self._access) > 1000:
                self._access.clear()
            access = self._access[kind] = self._work_out(session)
        return access

    def _work_out(self, session: Session) -> Access:
        usable = {}
        for name, tool in self.tools.items():
            rules = ToolRules(self.policy, session.agent, name, tool.permission, tool.effect)
            narrowed = session.permissions is not None and tool.permission
            if (
                rules.permitted
                and (not narrowed or name_matches(tool.permission, session.permissions or ()))
                and (session.customer is not None or not tool.needs_customer)
            ):
                usable[name] = (tool, rules)
        return Access(
            usable,
            frozenset(tool.permission for tool, _ in usable.values()),
            any(tool.effect is Effect.MESSAGE for tool, _ in usable.values()),
        )

    async def close(self) -> None:
        for tools in self._built.values():
            for tool in tools:
                await tool.close()


def derived_key(home: Home, purpose: str) -> bytes:
    return hmac.digest(home.secret(), purpose.encode(), "sha256")


def _absolute(folder: str) -> str:
    return os.path.abspath(os.path.expanduser(folder))


def _by_name(tools: Sequence[AnyTool]) -> dict[str, AnyTool]:
    named: dict[str, AnyTool] = {}
    for tool in tools:
        if named.setdefault(tool.name, tool) is not tool:
            raise SetupError(f"Two tools are named {tool.name!r}. Rename one of them.")
    return named
