"""Real servers and commands, in processes of their own."""

import json
import os
import re
import subprocess
import time

from portvakt.harness import PORTVAKT, Connection

FENCE = re.compile(r'<untrusted-([0-9a-f]{8,}) source="[^"\n]*">\n(.*?)\n</untrusted-\1>', re.S)


def start(*arguments, env=None, command="serve", revision="2025-11-25", capabilities=None):
    """An initialised `portvakt serve`. Use it in a `with`."""
    server = Connection([*PORTVAKT, command, *map(str, arguments)], os.environ | (env or {}))
    server.hello = server.initialize(revision, capabilities)
    return server


def cli(*arguments, env=None, code=0):
    """Run a command with no terminal, and check its exit code unless that is None."""
    done = subprocess.run(
        [*PORTVAKT, *map(str, arguments)],
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert code in (None, done.returncode), done.stdout + done.stderr
    return done


def rows(*arguments, env=None):
    return [json.loads(line) for line in cli(*arguments, "--json", env=env).stdout.splitlines()]


def unfenced(text):
    return FENCE.search(text)[2]


def eventually(check, seconds=20):
    """What `check` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def settled(server, call):
    """The reply of `check_approval`, once the call is neither pending nor staged."""

    def finished():
        reply = server.call("check_approval", id=call)
        return reply.outcome not in ("pending", "staged") and reply

    return eventually(finished)
