"""`portvakt token`."""

import click

from portvakt.cli.options import Duration, customer_option
from portvakt.cli.output import json_option, print_rows, timestamp
from portvakt.sessions import tokens
from portvakt.state import State, os_user


@click.group()
def token() -> None:
    """Tokens bind a session to an agent, a user and a customer, for a while."""


@token.command()
@click.option("--agent", required=True, metavar="NAME")
@click.option("--user", metavar="NAME", help="The person on whose behalf the agent acts.")
@customer_option
@click.option("--ttl", type=Duration(), help="30m, unless the policy's longest is shorter.")
@click.option("--policy", metavar="NAME|FILE", help="Check the request against this policy.")
@click.option("--permission", "permissions", multiple=True, help="Allow only these. Repeatable.")
@click.option("--to", "destinations", multiple=True, help="An address or host that the user named.")
def issue(
    agent: str,
    user: str | None,
    customer: str | None,
    ttl: float | None,
    policy: str | None,
    permissions: tuple[str, ...],
    destinations: tuple[str, ...],
) -> None:
    """Print a new token, and nothing else. It cannot be shown again."""
    from portvakt_policies.loading import load_policy
    from portvakt_policies.tokens import check_token_request

    rules = load_policy(policy).policy if policy else None
    usual = min(tokens.DEFAULT_TTL, rules.sessions.max_ttl) if rules else tokens.DEFAULT_TTL
    life = usual if ttl is None else ttl
    check_token_request(rules, agent, life, permissions)
    with State() as state:
        issued = state.change(
            lambda transaction: tokens.issue(
                transaction,
                by=os_user(),
                agent=agent,
                ttl=life,
                user=user,
                customer=customer,
                permissions=permissions or None,
                destinations=destinations,
            )
        )
    click.echo(issued.token)
    click.echo(f"Session {issued.session} lasts until {timestamp(issued.expires)}.", err=True)


@token.command()
@click.argument("token_or_id")
def revoke(token_or_id: str) -> None:
    """End a session now, and cancel its held and staged calls."""
    with State() as state:
        count = state.change(lambda it: tokens.revoke(it, token_or_id, by=os_user()))
    click.echo(f"Revoked. Waiting calls cancelled: {count}.")


@token.command("list")
@click.option("--all", "ended", is_flag=True, help="Also sessions that have ended.")
@json_option
def list_(ended: bool, as_json: bool) -> None:
    """List the sessions of tokens and of company sign-in."""
    with State() as state:
        rows = state.read(lambda transaction: tokens.list_sessions(transaction, ended=ended))
    print_rows(
        (
            row | {key: timestamp(row[key]) for key in ("created", "expires")}
            for row in rows
            if row["kind"] != "local"
        ),
        ("id", "agent", "user", "customer", "state", "expires", "tainted"),
        as_json,
        "There are no tokens.",
    )
