"""`portvakt call`."""

import json
import os
import re
import sys

import click

from portvakt.cli.options import agent_option, customer_option, policy_option
from portvakt.harness import PORTVAKT, Called, Connection
from portvakt.inert import inert

_TERMINAL_WAIT_SECONDS = 3600


@click.command()
@click.argument("tool", required=False)
@click.argument("arguments", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--folder", "folders", multiple=True, help="A folder to serve. The default is this one."
)
@policy_option
@agent_option
@customer_option
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
def call(
    tool: str | None,
    arguments: tuple[str, ...],
    folders: tuple[str, ...],
    policy: str,
    agent: str | None,
    customer: str | None,
    as_json: bool,
) -> None:
    """Start a real server and call TOOL, or list the tools. Write lists and objects as JSON."""
    values = key_values(arguments)
    command = [*PORTVAKT, "serve", f"--policy={policy}"]
    command += [f"--agent={agent}"] * bool(agent) + [f"--customer={customer}"] * bool(customer)
    if not folders and not policy.lower().endswith(".toml"):
        folders = (".",)
    # Whoever types this has a terminal to approve in.
    defaults = {"PORTVAKT_CONSOLE": "off"}
    if sys.stdin.isatty() and sys.stderr.isatty():
        # No host gives up here, and once this server is gone nothing would run the approved call.
        defaults["PORTVAKT_APPROVAL_WAIT"] = str(_TERMINAL_WAIT_SECONDS)
    with Connection([*command, "--", *folders], defaults | os.environ) as server:
        server.on_message = _show_progress
        server.initialize()
        if tool is None:
            for name, listed in server.tools().items():
                line = json.dumps(listed) if as_json else f"{name}: {listed['description']}"
                click.echo(inert(line))
            return
        params = {"name": tool, "arguments": values, "_meta": {"progressToken": 1}}
        called = Called(server.request("tools/call", params))
    if as_json:
        click.echo(json.dumps(called.raw))
    else:
        click.echo(inert(called.text.replace("\r\n", "\n")))
        click.echo(f"[{called.outcome}, call {called.id}]", err=True)
    if called.raw.get("isError"):
        raise SystemExit(1)


def key_values(arguments: tuple[str, ...]) -> dict[str, str]:
    for argument in arguments:
        if "=" not in argument:
            raise click.UsageError(f"{argument!r} is not KEY=VALUE, as in path=notes.txt.")
    return dict(argument.split("=", 1) for argument in arguments)


def _show_progress(message: dict[str, object]) -> None:
    params = message.get("params")
    if isinstance(params, dict) and params.get("message") and params.get("progress", 1) < 1:
        click.echo(inert(params["message"]), err=True)
        if held := re.fullmatch(
            r"Waiting for a person to decide on ([0-9a-f]+)", params["message"]
        ):
            click.echo(
                f"In another terminal, run `portvakt approve {held[1]}` or `portvakt console`.",
                err=True,
            )
