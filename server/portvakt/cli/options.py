"""Options that several commands share."""

import click

policy_option = click.option(
    "--policy",
    default="desktop",
    metavar="NAME|FILE",
    help="desktop (the default), read-only, support, full, or a TOML file.",
)
agent_option = click.option("--agent", metavar="NAME", help="One of the policy's agents.")
customer_option = click.option("--customer", metavar="ID", help="The customer to bind tools to.")
folders_argument = click.argument("folders", nargs=-1, metavar="[FOLDER]...")


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        from portvakt_policies.section import seconds

        try:
            return seconds(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
