"""`portvakt serve` and `portvakt worker`."""

import click

from portvakt.cli.options import agent_option, customer_option, folders_argument, policy_option

http_option = click.option(
    "--http",
    "address",
    metavar="HOST:PORT",
    help="Serve Streamable HTTP at /mcp. Port 0 takes a free one, and prints it.",
)


def refuse_identity_options(agent: str | None, customer: str | None) -> None:
    if agent is not None or customer is not None:
        raise click.UsageError(
            "Over HTTP each token names its own agent and customer. "
            "Give --agent and --customer to `portvakt token issue` instead."
        )


@click.command()
@folders_argument
@policy_option
@agent_option
@customer_option
@http_option
def serve(
    folders: tuple[str, ...],
    policy: str,
    agent: str | None,
    customer: str | None,
    address: str | None,
) -> None:
    """Run the MCP server, on standard input and output by default. File tools get the FOLDERs."""
    from portvakt import serving

    if address is None:
        serving.over_stdio(serving.Options(policy, folders), agent, customer)
        return
    refuse_identity_options(agent, customer)
    from portvakt.team.serving import over_http

    over_http(serving.Options(policy, folders), address)


@click.command()
@folders_argument
@policy_option
@click.option("--once", is_flag=True, help="Carry out what is due now, then stop.")
def worker(folders: tuple[str, ...], policy: str, once: bool) -> None:
    """Carry out approved and staged calls. Give it the server's folders, policy and environment."""
    from portvakt import serving

    serving.as_worker(serving.Options(policy, folders), once=once)
