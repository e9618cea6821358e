"""Each host's files and habits. All that differs between systems is here."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from portvakt_policies.vocabulary import Json

_WINDOWS_BASICS = (
    *("APPDATA", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PATHEXT", "SYSTEMDRIVE"),
    *("SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE"),
)
_POSIX_BASICS = ("HOME", "LOGNAME", "SHELL", "USER")
_DESKTOP_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


@dataclass(frozen=True)
class Machine:
    platform: str = sys.platform
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)

    def folder(self, variable: str, otherwise: Path) -> Path:
        return Path(self.environment.get(variable) or otherwise)

    @property
    def home(self) -> Path:
        return self.folder("USERPROFILE" if self.platform == "win32" else "HOME", Path.home())

    @property
    def settings(self) -> Path:
        """Where desktop applications keep theirs."""
        if self.platform == "win32":
            return self.folder("APPDATA", self.home / "AppData" / "Roaming")
        if self.platform == "darwin":
            return self.home / "Library" / "Application Support"
        return self.folder("XDG_CONFIG_HOME", self.home / ".config")

    def bare_environment(self) -> dict[str, str]:
        """What a server can count on when a desktop application starts it."""
        names = _WINDOWS_BASICS if self.platform == "win32" else _POSIX_BASICS
        passed = {name: self.environment[name] for name in names if name in self.environment}
        return {"PATH": _DESKTOP_PATH} | passed


def _claude_desktop(machine: Machine) -> Path:
    name = Path("Claude", "claude_desktop_config.json")
    if machine.platform == "win32":
        # The Store's build reads a copy of its own, and says nothing about the usual file.
        local = machine.folder("LOCALAPPDATA", machine.home / "AppData" / "Local")
        for package in sorted(local.glob("Packages/Claude_*/LocalCache")):
            private, usual = package / "Roaming" / name, machine.settings / name
            # Windows shows it the usual file for as long as it has no copy.
            if private.parent.exists() or not usual.exists():
                return private
    return machine.settings / name


@dataclass(frozen=True)
class Host:
    name: str
    title: str
    user_file: Callable[[Machine], Path]
    project_file: str | None
    key: str
    """The table of servers. Hosts ignore any other without a word."""
    bypasses: str
    """Its own tools, which no guard of ours sees, and how to turn them off."""
    extras: Json = field(default_factory=dict)
    """Further keys of a new entry."""
    reads_comments: bool = False
    reads_bom: bool = False
    expands_variables: bool = True
    """Whether it fills in `${NAME}` in an entry."""
    passes_path: bool = True
    """Whether a server gets the PATH of the user's shell."""


_ALL = (
    Host(
        "claude-desktop",
        "Claude Desktop",
        _claude_desktop,
        None,
        "mcpServers",
        "web search, code execution, and other connectors and extensions such as Filesystem. "
        "Turn them off in the chat's tools menu, and under Settings: Capabilities, Connectors "
        "and Extensions.",
        expands_variables=False,
        passes_path=False,
    ),
    Host(
        "claude-code",
        "Claude Code",
        lambda machine: machine.folder("CLAUDE_CONFIG_DIR", machine.home) / ".claude.json",
        ".mcp.json",
        "mcpServers",
        "the shell, files and the web. In ~/.claude/settings.json, set "
        '"permissions": {"deny": ["Bash", "Read", "Edit", "Write", "Glob", "Grep", '
        '"NotebookEdit", "WebFetch", "WebSearch"]}.',
        {"type": "stdio"},
    ),
    Host(
        "cursor",
        "Cursor",
        lambda machine: machine.home / ".cursor" / "mcp.json",
        ".cursor/mcp.json",
        "mcpServers",
        "the terminal, file edits, web search and the browser. In Cursor Settings, under Agents, "
        "set Auto-Run to ask every time and turn off web search; hide files with .cursorignore.",
        {"type": "stdio"},
        reads_comments=True,
    ),
    Host(
        "vscode",
        "VS Code",
        lambda machine: machine.settings / "Code" / "User" / "mcp.json",
        ".vscode/mcp.json",
        "servers",
        "the terminal, file edits and web fetch. Untick Built-In under Configure Tools in the "
        'chat, and set "chat.tools.terminal.enableAutoApprove" and '
        '"chat.tools.global.autoApprove" to false.',
        {"type": "stdio"},
        reads_comments=True,
        reads_bom=True,
    ),
    Host(
        "codex",
        "Codex",
        lambda machine: machine.folder("CODEX_HOME", machine.home / ".codex") / "config.toml",
        ".codex/config.toml",
        "mcp_servers",
        'the shell, patches and web search. In config.toml, set sandbox_mode = "read-only" and '
        'web_search = "disabled", and under [features], shell_tool = false.',
        # Its own limits are shorter than a first start, and close to a held call's wait.
        {"startup_timeout_sec": 60, "tool_timeout_sec": 120},
        expands_variables=False,
        reads_comments=True,
    ),
)
HOSTS = {host.name: host for host in _ALL}
