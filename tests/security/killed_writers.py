"""Keeps four servers writing to one log, and kills each at random moments.

Usage: FOLDER KILLS. Prints a line for each reply that got out: call, tool, outcome and path.
Servers are forked from this process, since importing takes longer than one of them lives.
"""

import asyncio
import json
import os
import random
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from itertools import count

import portvakt.protocol.server
import portvakt.protocol.stdio  # noqa: F401
from portvakt import serving
from portvakt.middleware.call import Request
from portvakt.runtime import Runtime

WRITERS = 4
IN_FLIGHT = 3
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "killed-writers", "version": "1"},
}


def call_number(number, name):
    if number % 3 == 1:
        return "write_file", {"path": f"{name}-{number}", "content": "whole\n" * 500}
    return "read_text_file", {"path": "seed" if number % 3 else "../outside"}


async def warm_up(scratch):
    """Load what is imported on first use."""
    async with Runtime(serving.Options(folders=[scratch]), {"PORTVAKT_HOME": f"{scratch}/h"}) as it:
        await it.list_tools(it.local_caller())
        for tool, more in (("write_file", {"content": "a"}), ("read_text_file", {})):
            await it.call(Request(it.local_caller(), tool, {"path": "a"} | more))


def fork(work):
    if (child := os.fork()) == 0:
        try:
            work()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    return child


def one_life(folder, name, chance):
    (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()

    def serve():
        os.close(requests)
        os.dup2(their_input, 0)
        os.dup2(their_output, 1)
        serving.over_stdio(serving.Options(folders=[folder]), None, None)

    def send(**frame):
        with suppress(BrokenPipeError):
            os.write(requests, json.dumps({"jsonrpc": "2.0"} | frame).encode() + b"\n")

    def ask():
        tool, arguments = call_number(number := next(numbers), name)
        send(id=number, method="tools/call", params={"name": tool, "arguments": arguments})

    server, numbers = fork(serve), count()
    os.close(their_input)
    os.close(their_output)
    killer = threading.Timer(chance.uniform(0, 0.03), os.kill, (server, signal.SIGKILL))
    # One in ten dies while it starts, and the others once they have answered a few calls.
    fuse = 0 if chance.random() < 0.1 else chance.randint(2, 7)
    if not fuse:
        killer.start()
    send(id="hello", method="initialize", params=HELLO)
    with open(replies, "rb") as lines:
        for line in lines:
            if not line.endswith(b"\n"):
                break
            reply = json.loads(line)
            if (fuse := fuse - 1) == 0:
                killer.start()
            if reply["id"] == "hello":
                send(method="notifications/initialized")
                for _ in range(IN_FLIGHT):
                    ask()
                continue
            tool, arguments = call_number(reply["id"], name)
            ours = reply["result"]["_meta"]["portvakt"]
            os.write(1, f"{ours['call']} {tool} {ours['outcome']} {arguments['path']}\n".encode())
            ask()
    os.close(requests)
    assert fuse <= 0, "the server stopped by itself"
    killer.join()
    assert exit_code(server) == -signal.SIGKILL, "the server stopped by itself"


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main(folder, kills):
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(warm_up(scratch))

    def writer(number):
        chance = random.Random(number)
        for life in range(kills // WRITERS):
            one_life(folder, f"file-{number}-{life}", chance)

    writers = [fork(lambda number=number: writer(number)) for number in range(WRITERS)]
    sys.exit(any([exit_code(child) for child in writers]))  # noqa: C419


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
