"""Checks of a whole set-up. Each fault comes with its fix."""

import asyncio
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from portvakt.audit.inspection import verify_log
from portvakt.audit.verifying import Anchors
from portvakt.authoring.checking import checked, unset_variables
from portvakt.configuration import Configuration, Options
from portvakt.home import Home
from portvakt.hosts import entries
from portvakt.hosts.config_file import ConfigFile
from portvakt.hosts.entries import Settings
from portvakt.hosts.installing import CONTACT, unguarded
from portvakt.hosts.known import Host, Machine
from portvakt.hosts.starting import Launch
from portvakt.state import State
from portvakt_policies.errors import PortvaktError
from portvakt_tools import customers, inbox


class Finding(NamedTuple):
    status: Literal["ok", "note", "fault"]
    check: str
    message: str
    where: str = ""


@dataclass
class Doctor:
    machine: Machine
    seconds: float
    found_entries: int = 0
    _states: set[tuple[Path, str | None]] = field(default_factory=set)

    def of_file(self, host: Host, path: Path, project: str | None) -> Iterator[Finding]:
        """Nothing is said of a file that never had Portvakt in it."""
        try:
            file = ConfigFile(host, path)
        except PortvaktError as error:
            yield Finding("fault", "host", str(error), host.title)
            return
        ours = [it for it in file.entries() if entries.our_arguments(it[0][it[1]])]
        if not ours and "portvakt" not in repr(file.content).lower():
            return
        if file.needs_recoding:
            fix = f"Run `portvakt install {host.name}`, which saves it as plain UTF-8."
            yield Finding("fault", "host", f"{path} has a byte order mark. {fix}", host.title)
        for oddity in file.oddities():
            yield Finding("note" if ours else "fault", "host", oddity, host.title)
        if ours and (others := unguarded(file)):
            fix = f"`portvakt install {host.name} --wrap-existing` guards them."
            yield Finding("note", "host", f"Not guarded: {', '.join(others)}. {fix}", host.title)
        for table, name, local_to in ours:
            self.found_entries += 1
            where = f"{host.title}, {name} in {path}"
            if not entries.is_well_formed(table[name]):
                yield Finding("fault", "host", "Its env is not a table. Correct it.", where)
                continue
            launch = Launch.of(table[name], self.machine, local_to or project, host)
            yield from (it._replace(where=where) for it in self._of_launch(launch))

    def of_settings(self, settings: Settings) -> Iterator[Finding]:
        """A server that no host has yet, with this terminal's variables."""
        folders = [os.path.abspath(os.path.expanduser(it)) for it in settings.folders]
        policy = settings.policy
        if policy and os.path.isfile(policy):
            policy = os.path.abspath(policy)
        arguments = replace(settings, folders=folders, policy=policy).arguments()
        environment = {**self.machine.environment, **entries.shared_state(self.machine.environment)}
        entry = entries.launching(["serve", *arguments]) | {"env": environment}
        launch = Launch.of(entry, self.machine)
        where = " ".join(["portvakt serve", *arguments])
        yield from (it._replace(where=where) for it in self._of_launch(launch))

    def _of_launch(self, launch: Launch) -> Iterator[Finding]:
        if launch.needs_the_host:
            yield Finding("note", "server", "Not started: only the host knows its ${input:...}.")
            return
        words = entries.our_arguments({"command": launch.command[0], "args": launch.command[1:]})
        subcommand, *arguments = words or ["wrap"]
        environment = launch.environment
        if subcommand == "serve":
            settings = Settings.parse(arguments)
            yield from _of_policy(settings, environment, launch.folder)
        yield from self._of_server(launch, wraps=subcommand == "wrap")
        home = Home.find(environment)
        if (state := (home.root, environment.get("PORTVAKT_DATABASE_URL"))) not in self._states:
            self._states.add(state)
            yield from _of_keys(home)
            yield _of_log(environment)
        if home != Home.find(self.machine.environment):
            fix = f"Set PORTVAKT_HOME={home.root} here to see its approvals and log."
            yield Finding("note", "state", f"This terminal uses other state. {fix}")

    def _of_server(self, launch: Launch, *, wraps: bool) -> Iterator[Finding]:
        try:
            tools, warnings = launch.tools(self.seconds)
        except PortvaktError as error:
            yield Finding("fault", "server", str(error))
            return
        if wraps and not tools.keys() - {"check_approval", "open_console"}:
            fix = "Check its command, and `portvakt pins list`."
            yield Finding("fault", "server", f"The wrapped server brings no tools. {fix}")
        else:
            yield Finding("ok", "server", f"It starts, and offers {len(tools)} tools.")
        yield from (Finding("note", "server", warning) for warning in warnings)


def _of_policy(settings: Settings, environment: Mapping[str, str], start: str) -> Iterator[Finding]:
    reference = settings.policy or "desktop"
    if os.sep in reference or reference.lower().endswith(".toml"):
        reference = os.path.join(start, os.path.expanduser(reference))
    try:
        loaded, permissions = checked(reference)
    except PortvaktError as error:
        yield from (Finding("fault", "policy", line) for line in str(error).splitlines())
        return
    policy = loaded.policy
    yield Finding("ok", "policy", f"{loaded.name} is valid.")
    folders = [os.path.join(start, os.path.expanduser(it)) for it in settings.folders]
    if "list_directory" in permissions:
        yield from _of_folders([*folders, *policy.files.folders])
    for name in unset_variables(policy, environment):
        fix = f"Run `portvakt install` again with --env {name}, or set it in the entry's env."
        yield Finding("fault", "back ends", f"The server does not get {name}. {fix}")
    if "get_weather" in permissions and not (policy.weather.contact or environment.get(CONTACT)):
        fix = "Run `portvakt install` again with --contact YOUR_EMAIL."
        yield Finding("note", "weather", f"MET Norway asks for a contact, and none is set. {fix}")
    checks = [customers.check] if "get_customer_profile" in permissions else []
    checks += [inbox.check] if policy.inbox.host else []
    if not checks or unset_variables(policy, environment):
        return
    try:
        built = Configuration(Options(loaded.name, folders), Home.find(environment), environment)
        asyncio.run(built.close())
        faults = [fault for check in checks for fault in check(built.supplies)]
    except PortvaktError as error:
        faults = [str(error)]
    yield from (Finding("fault", "back ends", fault) for fault in faults)
    if not faults:
        yield Finding("ok", "back ends", "They answer, and fit the policy.")


def _of_folders(folders: Sequence[str]) -> Iterator[Finding]:
    if not folders:
        fix = "Name one: portvakt install HOST FOLDER."
        yield Finding("note", "folders", f"The file tools reach nothing. {fix}")
    for folder in folders:
        try:
            os.scandir(folder).close()
        except PermissionError:
            fix = "Give this user access; on macOS also the host, under Privacy & Security."
            yield Finding("fault", "folders", f"{folder} cannot be read. {fix}")
        except OSError as error:
            fix = "Make or mount it, or run `portvakt install` again with another folder."
            yield Finding("fault", "folders", f"{folder}: {error.strerror}. {fix}")
        else:
            yield Finding("ok", "folders", f"{folder} can be read.")


def _of_keys(home: Home) -> Iterator[Finding]:
    if sys.platform == "win32":
        yield Finding("note", "keys", f"Who can read {home.root} is not checked on Windows.")
    elif (folder := home.root / "keys").is_dir() and os.access(folder, os.R_OK | os.X_OK):
        exposed = [path for path in (folder, *folder.iterdir()) if path.lstat().st_mode & 0o077]
        if exposed:
            fix = f"Run: chmod -R go= '{folder}'"
            yield Finding("fault", "keys", f"Other users can read {exposed[-1]}. {fix}")
        else:
            yield Finding("ok", "keys", f"Only their owner can read those in {folder}.")


def _of_log(environment: Mapping[str, str]) -> Finding:
    try:
        with State(environment) as state:
            verified = verify_log(state.log, Anchors())
    except PortvaktError as error:
        return Finding("fault", "log", f"{error} `portvakt audit verify` tells more.")
    return Finding("ok", "log", f"It verifies. Records: {verified.records:,}.")
