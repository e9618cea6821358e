"""`portvakt wrap`."""

import click

from portvakt.cli.options import agent_option, policy_option
from portvakt.cli.serve import http_option, refuse_identity_options


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
@policy_option
@agent_option
@click.option("--url", help="A server over HTTP, instead of a command.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="NAME=VARIABLE",
    help="Send a header, with its value from an environment variable.",
)
@click.option(
    "--env",
    multiple=True,
    metavar="VARIABLE",
    help="Pass on only these variables and the OS basics, instead of all but Portvakt's own.",
)
@click.option("--name", default="wrapped", help="Its name in the policy. By default, `wrapped`.")
@click.option("--labels", metavar="NAME", help="filesystem, git, fetch, memory, github or none.")
@click.option("--protocol", default="auto", help="2026-07-28 skips the handshake.")
@http_option
def wrap(
    command: tuple[str, ...],
    policy: str,
    agent: str | None,
    url: str | None,
    headers: tuple[str, ...],
    env: tuple[str, ...],
    name: str,
    labels: str | None,
    protocol: str,
    address: str | None,
) -> None:
    """Put another MCP server behind the guards. What only reads runs, and the rest asks."""
    if bool(command) == bool(url):
        raise click.UsageError("Give either `-- COMMAND...` or --url.")
    from portvakt import serving

    # After `serving`, which makes imports quicker.
    from pydantic import ValidationError  # isort: skip

    from portvakt.wrapping import Wrapped
    from portvakt_policies.sections.upstreams import Upstream, checked_name

    named = dict(header.partition("=")[::2] for header in headers)
    given = {"command": command, "url": url, "headers": named, "env": env, "labels": labels}
    try:
        wrapped = Wrapped(
            Upstream.model_validate(given | {"protocol": protocol}), checked_name(name)
        )
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][0]).replace("headers", "header") if fault["loc"] else "url"
        problem = fault["msg"].removeprefix("Value error, ")
        if option in ("header", "env"):
            problem = "name an environment variable here, and keep the value in that"
        raise click.UsageError(f"--{option}: {problem}.") from None
    except ValueError as error:
        raise click.UsageError(f"--name: {error}.") from None
    if address is None:
        serving.over_stdio(wrapped.options(policy), agent, None, wrapped)
    else:
        refuse_identity_options(agent, None)
        from portvakt.team.serving import over_http

        over_http(wrapped.options(policy), address, wrapped=wrapped)
