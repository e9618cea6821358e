"""The `portvakt` command. A subcommand's module is loaded only when it is used."""

import importlib
import io
import sys
from typing import Any

import click

from portvakt.inert import inert
from portvakt.version import __version__
from portvakt_policies.errors import PortvaktError

# Name: (module in this package, one line of help). The module has a command of that name.
COMMANDS = {
    "serve": ("serve", "Run the MCP server."),
    "wrap": ("wrap", "Put another MCP server behind the same guards."),
    "install": ("install", "Add Portvakt to a host."),
    "uninstall": ("install", "Take it out of a host again."),
    "doctor": ("doctor", "Check the set-up, and name the fixes."),
    "console": ("console", "Open the inbox, activity and overview in a browser."),
    "call": ("call", "Call one tool through a real server."),
    "demo": ("demo", "Take a tour, with no network or account."),
    "approvals": ("approvals", "List what is waiting."),
    "approve": ("approvals", "Let a held call run."),
    "reject": ("approvals", "Refuse a held call."),
    "settle": ("approvals", "Record the true outcome of an interrupted call."),
    "grants": ("grants", "List and revoke standing answers."),
    "undo": ("undo", "Take back or cancel calls."),
    "worker": ("serve", "Carry out what is approved or due, without serving."),
    "pins": ("pins", "Review wrapped tools whose definitions changed."),
    "approver": ("approver", "Add, list and remove people who use the team's console."),
    "admin": ("admin", "Manage credentials for the admin API."),
    "database": ("database", "Set up PostgreSQL, migrate, or move to it."),
    "audit": ("audit", "Read, verify and manage the signed log."),
    "token": ("token", "Issue, list and revoke session tokens."),
    "freeze": ("freeze", "Stop an agent, or all of them."),
    "unfreeze": ("freeze", "Let a frozen agent go on."),
    "alerts": ("alerts", "List odd behaviour."),
    "scan": ("scan", "Look for injections in files."),
    "policy": ("policy", "Write, check and test policies."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"portvakt.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PortvaktError as error:
            raise click.ClickException(inert(f"{error}\n{error.quoted}".strip())) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="portvakt")
def main() -> None:
    """Guarded tools for AI agents, over MCP."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
