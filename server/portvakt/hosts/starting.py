"""Starting an entry's server as its host would."""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from portvakt.harness import Connection
from portvakt.hosts.known import Host, Machine
from portvakt_policies.errors import FailedError, SetupError
from portvakt_policies.vocabulary import Json

_REFERENCE = re.compile(r"\$\{(?:env:)?([^}:]+)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]
    folder: str

    @classmethod
    def of(
        cls, entry: Json, machine: Machine, project: str | None = None, host: Host | None = None
    ) -> "Launch":
        expands = host is not None and host.expands_variables
        known = {**machine.environment, "userHome": str(machine.home)}
        known["workspaceFolder"] = project or os.getcwd()

        def filled(value: object) -> str:
            text = str(value)
            return (
                _REFERENCE.sub(lambda it: known.get(it[1], it[2] or ""), text) if expands else text
            )

        environment = machine.bare_environment()
        environment |= {name: it for name, it in known.items() if name in entry.get("env_vars", ())}
        environment |= {name: filled(value) for name, value in entry.get("env", {}).items()}
        # Ending a server closes the session that it was given.
        environment.pop("PORTVAKT_TOKEN", None)
        command = [filled(word) for word in (entry["command"], *entry.get("args", ()))]
        folder = os.path.abspath(os.sep)
        if "wrap" in command:
            # The other server's command was written for what this host really gives it.
            folder = project or folder
            if host and host.passes_path and "PATH" not in entry.get("env", {}):
                environment["PATH"] = known.get("PATH", os.defpath)
        return cls(command, environment, filled(entry.get("cwd") or folder))

    @property
    def needs_the_host(self) -> bool:
        return any("${input:" in it for it in (*self.command, *self.environment.values()))

    def tools(self, seconds: float) -> tuple[Mapping[str, Json], list[str]]:
        """Its tools and its warnings. Raises a PortvaktError that names the fix."""
        program = self.command[0]
        if not shutil.which(program, path=self.environment["PATH"]):
            where = "is gone" if Path(program).is_absolute() else "is not on a host's PATH"
            raise SetupError(f"The command {program} {where}. Run `portvakt install` again.")
        with tempfile.TemporaryFile() as errors:
            try:
                server = Connection(
                    self.command, self.environment, folder=self.folder, errors=errors
                )
            except OSError as error:
                raise SetupError(
                    f"It cannot start: {error}. Run `portvakt install` again."
                ) from None
            found: list[Mapping[str, Json] | FailedError] = []

            def ask() -> None:
                try:
                    server.initialize()
                    found.append(server.tools())
                except FailedError as error:
                    found.append(error)
                except (ValueError, TypeError, LookupError):
                    found.append(FailedError("It wrote something other than MCP."))

            # In a thread, since a child of the server can hold its output open for good.
            asking = threading.Thread(target=ask, daemon=True)
            asking.start()
            asking.join(seconds)
            if asking.is_alive():
                server.process.kill()
                server.process.wait()
                answer: Mapping[str, Json] | FailedError = FailedError(
                    f"It gave no tool list within {seconds:g} s. Run its command in a terminal "
                    "to see why, or allow more time with --timeout."
                )
            else:
                server.close()
                answer = found[0]
            errors.seek(max(errors.seek(0, os.SEEK_END) - 2000, 0))
            said = errors.read().decode(errors="replace").strip().splitlines()
        if isinstance(answer, FailedError):
            raise FailedError(" ".join([str(answer), *said[-5:]]))
        return answer, [
            line.removeprefix("portvakt: ") for line in said if line.startswith("portvakt: ")
        ]
