"""`portvakt serve` and `portvakt worker`."""

import click

from portvakt.cli.options import agent_option, customer_option, folders_argument, policy_option


@click.command()
@folders_argument
@policy_option
@agent_option
@customer_option
def serve(folders: tuple[str, ...], policy: str, agent: str | None, customer: str | None) -> None:
    """Run the MCP server on standard input and output. File tools may use the FOLDERs."""
    from portvakt import serving

    serving.over_stdio(serving.Options(policy, folders), agent, customer)


@click.command()
@folders_argument
@policy_option
@click.option("--once", is_flag=True, help="Carry out what is due now, then stop.")
def worker(folders: tuple[str, ...], policy: str, once: bool) -> None:
    """Carry out approved and staged calls. Give it the server's folders, policy and environment."""
    from portvakt import serving

    serving.as_worker(serving.Options(policy, folders), once=once)
