"""Adding Portvakt to a host's file, and taking it out. Each step returns what to tell the user."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from portvakt.authoring.checking import checked, unset_variables
from portvakt.hosts import entries
from portvakt.hosts.config_file import ConfigFile
from portvakt.hosts.entries import Settings
from portvakt_policies.errors import SetupError
from portvakt_policies.policy import Policy
from portvakt_policies.tokens import check_agent

CONTACT = "PORTVAKT_WEATHER_CONTACT"


class Installation:
    """Our entry as it will be. What is not named anew stays as an earlier install set it."""

    def __init__(self, file: ConfigFile, name: str, asked: Settings) -> None:
        self._file = file
        self.name = next((it for it in file.servers if it.lower() == name.lower()), name)
        self._entry = file.servers.get(self.name, {})
        earlier = self._earlier()
        loaded, _ = checked(asked.policy or earlier.policy or "desktop")
        self.policy: Policy = loaded.policy
        # The old agent and customer belong to the old policy.
        if loaded.name != (earlier.policy or "desktop"):
            earlier = replace(earlier, agent=None, customer=None)
        self.settings = Settings(
            [_folder(it) for it in asked.folders] or earlier.folders,
            None if loaded.name == "desktop" else loaded.name,
            asked.agent or earlier.agent,
            asked.customer or earlier.customer,
        )
        only = next(iter(self.policy.agents)) if len(self.policy.agents) == 1 else None
        if (agent := self.settings.agent or self.policy.default_agent or only) is None:
            raise SetupError(f"Choose an agent with --agent: {', '.join(self.policy.agents)}.")
        check_agent(self.policy, agent)
        self._agent = agent
        self.variables: dict[str, str] = dict(self._entry.get("env", {}))

    def _earlier(self) -> Settings:
        if self._entry == {}:
            return Settings()
        is_entry = isinstance(self._entry, dict) and entries.is_well_formed(self._entry)
        arguments = entries.our_arguments(self._entry) if is_entry else None
        if not arguments or arguments[0] != "serve":
            raise SetupError(
                f"{self._file.path} has another server named {self.name!r}. "
                "Rename it, or give Portvakt another name with --name."
            )
        return Settings.parse(arguments[1:])

    @property
    def lacks_contact(self) -> bool:
        has_one = self.policy.weather.contact or self.variables.get(CONTACT)
        return not has_one and self.policy.permits(self._agent, "weather.read")

    def add(self, environment: Mapping[str, str]) -> Iterator[str]:
        file, settings = self._file, self.settings
        variables = entries.shared_state(environment) | self.variables
        entry = file.host.extras | self._entry | entries.launching(["serve", *settings.arguments()])
        entry |= {"env": variables} if variables else {}
        file.content[file.host.key] = file.servers | {self.name: entry}
        if self.policy.permits(self._agent, "files.read"):
            if folders := [*settings.folders, *self.policy.files.folders]:
                yield f"The file tools reach: {', '.join(folders)}"
            else:
                yield "No folder is named, so the file tools reach nothing. Add one to the command."
        if self.policy.permits(self._agent, "orders.read") and not settings.customer:
            yield "No customer is bound, so their tools are left out. Add --customer ID."
        here = [
            it for it in ("PORTVAKT_DATABASE_URL", "PORTVAKT_CUSTOMERS_URL") if it in environment
        ]
        for name in sorted({*unset_variables(self.policy, variables), *here} - variables.keys()):
            yield f"The server does not get {name}. Add --env {name} to copy it from here."
        if self.lacks_contact:
            yield "MET Norway asks for a contact with each forecast. Add --contact YOUR_EMAIL."
        if "archive-v0" in entry["command"]:
            yield "uv may clean this copy out of its cache. Use `uv tool install`."

    def wrap_others(self, environment: Mapping[str, str]) -> Iterator[str]:
        agent = self.policy.agents[self._agent]
        if not any(it.startswith(("upstream", "*")) for it in agent.permissions + agent.also):
            raise SetupError(
                f"The agent {self._agent!r} has no upstream permission, so every wrapped tool "
                'would be hidden. Give it also = ["upstream.*"], or use another policy.'
            )
        state = entries.shared_state(environment)
        settings = Settings(policy=self.settings.policy, agent=self.settings.agent)
        for table, name, _ in self._file.entries():
            # One that we wrapped is wrapped anew, since our command or the policy may have moved.
            entry = entries.unwrapped(table[name]) or table[name]
            if entries.our_arguments(entry):
                continue
            if why := entries.why_not_wrap(entry):
                yield f"Left {name} unguarded: {why}."
            else:
                table[name] = entries.wrapped(name, entry, settings, state)
                yield f"Wrapped {name}."


def _folder(named: str) -> str:
    folder = os.path.abspath(os.path.expanduser(named))
    if not os.path.isdir(folder):
        raise SetupError(f"{folder} is not a folder. Make it first, or check the spelling.")
    return folder


def unguarded(file: ConfigFile) -> list[str]:
    return [name for table, name, _ in file.entries() if not entries.our_arguments(table[name])]


def remove(file: ConfigFile, only: str | None, *, keep_own: bool) -> Iterator[str]:
    for table, name, project in file.entries():
        arguments = entries.our_arguments(table[name])
        if not arguments or (only and only.lower() != name.lower()):
            continue
        if original := entries.unwrapped(table[name]):
            table[name] = original
            yield f"Unwrapped {name}."
        elif arguments[0] == "wrap":
            yield f"Left {name}, which was wrapped by hand."
        elif not keep_own and project is None:
            del table[name]
            yield f"Removed {name}."
    before = file.first_backup()
    if file.is_changed and not file.servers and not (before and file.host.key in before.content):
        file.content.pop(file.host.key, None)
