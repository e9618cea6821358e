"""A user's own functions over stdio, with every guard on, against the same ones in bare FastMCP.

Run: python -m benchmarks.python_api [--rounds N]
"""

import argparse
import itertools
import tempfile
from pathlib import Path

from benchmarks import driver
from benchmarks.driver import Server, interleave, report, text_of

BLOCK = 50
FUNCTIONS = """
DAY = "2027-01-05"

def rows_of(count):
    return [{"id": n, "title": f"Order number {n} of rope", "day": DAY} for n in range(count)]

@own
def add(a: int, b: int) -> dict:
    return {"sum": a + b}

@own
async def add_async(a: int, b: int) -> dict:
    return {"sum": a + b}

@own
def own_rows(count: int) -> dict:
    return {"rows": rows_of(count)}

@shared
def shared_rows(count: int) -> dict:
    return {"rows": rows_of(count)}
"""
OURS = f"""from portvakt import tool
own, shared = tool(effect="read", trust="own"), tool(effect="read", trust="shared")
{FUNCTIONS}"""
THEIRS = f"""from fastmcp import FastMCP
server = FastMCP("bare")
own = shared = server.tool
{FUNCTIONS}
server.run(show_banner=False)"""
POLICY = '[tools]\nload = ["ours.py"]\n[agents.agent]\npermissions = ["tools.*"]'


def sums(tool):
    for a in itertools.count():
        yield tool, {"a": a, "b": 1}, lambda it, a=a: it["structuredContent"] == {"sum": a + 1}


def rows(tool, count):
    last = f"Order number {count - 1} of rope"
    return itertools.repeat((tool, {"count": count}, lambda it: last in text_of(it)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    driver.print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in (("ours.py", OURS), ("theirs.py", THEIRS), ("policy.toml", POLICY)):
            Path(scratch, name).write_text(text, encoding="utf-8")
        home = {"PORTVAKT_HOME": f"{scratch}/home", "PORTVAKT_CONSOLE": "off"}
        ours = [*driver.PORTVAKT, "serve", "--policy", f"{scratch}/policy.toml"]
        theirs = [driver.peer("fastmcp/bin/python"), f"{scratch}/theirs.py"]
        servers = {"Portvakt": Server(ours, home), "bare FastMCP": Server(theirs)}
        for title, jobs in (
            ("A sync function", sums("add")),
            ("An async function", sums("add_async")),
            ("20 untrusted rows", rows("shared_rows", 20)),
            ("1,000 rows of our own", rows("own_rows", 1000)),
            ("1,000 untrusted rows", rows("shared_rows", 1000)),
        ):

            def block(server, jobs=jobs):
                return [server.time_call(job) for job in itertools.islice(jobs, BLOCK)]

            blocks = {name: lambda it=it: block(it) for name, it in servers.items()}
            report(title, interleave(blocks, rounds))
        for server in servers.values():
            server.close()


if __name__ == "__main__":
    main()
