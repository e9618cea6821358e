"""Commands in this process, which is quicker where a process of their own would show no more."""

import json

from click.testing import CliRunner

from portvakt.cli.main import main


def run(*arguments, code=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert code in (None, done.exit_code), done.output
    return done


def listed(*arguments, code=0):
    return [json.loads(line) for line in run(*arguments, "--json", code=code).stdout.splitlines()]
