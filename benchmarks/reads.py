"""Reads, start-up and memory over stdio, with the default policy and every guard on.

Run: python -m benchmarks.reads [small] [large] [concurrent] [start] [--rounds N]
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

from benchmarks import driver, texts
from benchmarks.driver import Server, interleave, report, text_of

BLOCK = 100


def jobs_for(files):
    return itertools.cycle(
        ("read_text_file", {"path": path}, lambda result, text=text: text in text_of(result))
        for path, text in files.items()
    )


def compare(title, commands, environment, files, rounds, in_flight=1):
    servers = {name: Server(command, environment) for name, command in commands.items()}

    def block(server, jobs):
        if in_flight > 1:
            return [server.time_calls(list(itertools.islice(jobs, 4 * BLOCK)), in_flight)]
        return [server.time_call(job) for job in itertools.islice(jobs, BLOCK)]

    blocks = {
        name: lambda server=server, jobs=jobs_for(files): block(server, jobs)  # noqa: B008
        for name, server in servers.items()
    }
    report(title, interleave(blocks, rounds))
    for server in servers.values():
        server.close()


def start_up(commands, environment, files, rounds):
    memory = {}

    def until(name, first_call):
        server = Server(commands[name], environment)
        if not server.request("tools/list", {})["tools"]:
            raise SystemExit(f"{name} lists no tools")
        if first_call:
            server.time_call(next(jobs_for(files)))
        elapsed = time.perf_counter() - server.started
        memory[name] = server.memory_mb()
        server.close()
        return [elapsed]

    for title, first_call in (("the tool list", False), ("the first call's result", True)):
        blocks = {name: lambda n=name, f=first_call: until(n, f) for name in commands}
        report(f"Start-up to {title}", interleave(blocks, rounds))
    print("\nIdle memory:", ", ".join(f"{name} {size:.0f} MB" for name, size in memory.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["small", "large", "concurrent", "start"])
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    driver.print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "files")
        folder.mkdir()
        environment = {"PORTVAKT_HOME": str(Path(scratch, "home"))}
        three = {
            "Portvakt": [*driver.PORTVAKT, "serve", str(folder)],
            "bare FastMCP": driver.fastmcp("fastmcp_files.py", "bare"),
            "Node reference": driver.reference_filesystem(folder),
        }
        small = texts.write_files(folder, ["english", "code", "norwegian"], 4096, 2100)
        if "small" in options.parts:
            more = {"FastMCP with middleware": driver.fastmcp("fastmcp_files.py", "middleware")}
            compare("4 KB read", three | more, environment, small, options.rounds)
        for kind in ("english", "norwegian") if "large" in options.parts else ():
            files = texts.write_files(folder, [kind], 50_000, 300)
            text_alone = {"bare FastMCP": driver.fastmcp("fastmcp_files.py", "text")}
            compare(f"50 KB read, {kind}", three | text_alone, environment, files, options.rounds)
        if "concurrent" in options.parts:
            compare("4 KB reads, 32 in flight", three, environment, small, options.rounds, 32)
        if "start" in options.parts:
            start_up(three, environment, small, max(options.rounds // 2, 1))


if __name__ == "__main__":
    main()
