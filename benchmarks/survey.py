"""Every built-in tool and everyday command, on a usual input and on one ten times the size.

Run: python -m benchmarks.survey [tools] [commands] [memory] [--calls N]
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import driver, texts
from benchmarks.driver import Server, text_of
from portvakt_tools.weather import stand_in

REPEATS = 9


def populate(folder, scale):
    chooser = random.Random(scale)
    for number in range(500 * scale):
        path = folder / "tree" / f"d{number // 50}" / f"n{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(texts.text("english", 2000, chooser), encoding="utf-8")
    (folder / "flat").mkdir()
    for number in range(200 * scale):
        (folder / "flat" / f"n{number}").touch()
    prose = texts.text("english", 500_000 * scale, chooser)
    (folder / "long.txt").write_text(f"{prose}\nmark 0;\n", encoding="utf-8")
    (folder / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chooser.randbytes(500_000 * scale))
    return prose


def tool_cases(folder, scale):
    """Each case gives the arguments of its nth call, and a text that the reply must hold."""
    prose = populate(folder, scale)

    def at(name):
        return str(folder / name)

    several = [at(f"tree/d0/n{number}.txt") for number in range(2 * scale)]
    mail = "We have sent your parcel. " * 35 * scale
    return {
        "read_text_file": (lambda n: {"path": at("long.txt")}, prose[:50]),
        "read_media_file": (lambda n: {"path": at("photo.png")}, ""),
        "read_multiple_files": (lambda n: {"paths": several}, "n1.txt"),
        "list_directory": (lambda n: {"path": at("flat")}, "[FILE] n0"),
        "list_directory_with_sizes": (lambda n: {"path": at("flat")}, "n0"),
        "directory_tree": (lambda n: {"path": at("tree")}, "n0.txt"),
        "search_files": (lambda n: {"path": at("tree"), "pattern": "**/n499.txt"}, "n499.txt"),
        "search_text": (lambda n: {"path": at("tree"), "pattern": "zebra crossing"}, "No match"),
        "get_file_info": (lambda n: {"path": at("long.txt")}, "size"),
        "write_file": (lambda n: {"path": at(f"new{n}"), "content": prose}, "Successfully"),
        "edit_file": (
            lambda n: {
                "path": at("long.txt"),
                "edits": [{"oldText": f"mark {n};", "newText": f"mark {n + 1};"}],
            },
            "+mark",
        ),
        "move_file": (lambda n: {"source": at(f"new{n}"), "destination": at(f"m{n}")}, "moved"),
        "create_directory": (lambda n: {"path": at(f"made{n}" + "/a" * scale)}, "created"),
        "calculate": (lambda n: {"expression": "+".join([f"{n}/7"] * 20 * scale)}, ""),
        "get_weather": (lambda n: {"place": "Ålesund"}, "precipitation_mm"),
        "get_customer_profile": (lambda n: {}, "example.com"),
        "get_order_history": (lambda n: {"limit": 5 * scale}, "total"),
        "find_customers": (lambda n: {"query": "example"}, "example"),
        "update_customer_profile": (lambda n: {"phone": f"{scale}00{n}", "reason": "Asked."}, ""),
        "send_notification": (
            lambda n: {"subject": f"{n}", "body": mail, "reason": "Asked."},
            "Staged",
        ),
        "process_refund": (
            lambda n: {"order_id": "1003", "amount": f"0.{scale + n + 10}", "reason": "Asked."},
            "Staged",
        ),
    }


def time_tools(scratch, environment):
    print(f"\n{'Tool, median ms':28}{'usual':>10}{'10 times':>10}")
    times, memory = {}, []
    for scale in (1, 10):
        (folder := scratch / str(scale)).mkdir()
        own = environment | {"PORTVAKT_HOME": str(scratch / f"home{scale}")}
        command = [*driver.PORTVAKT, "serve", str(folder), "--policy=full", "--customer=1"]
        server = Server(command, own)
        cases = tool_cases(folder, scale)
        # Refunds and mail come before the reads, after which a session may have to ask.
        for tool in sorted(
            cases, key=lambda name: name not in ("process_refund", "send_notification")
        ):
            arguments, expected = cases[tool]
            jobs = [
                (tool, arguments(n), lambda it, e=expected: e in text_of(it))
                for n in range(REPEATS)
            ]
            times.setdefault(tool, []).append(statistics.median(map(server.time_call, jobs)))
        memory.append(server.memory_mb())
        server.close()
    for tool, (usual, large) in times.items():
        print(f"{tool:28}{usual * 1000:10.2f}{large * 1000:10.2f}")
    print(f"{'memory afterwards, MB':28}{memory[0]:10.0f}{memory[1]:10.0f}")


def time_commands(scratch, environment):
    server = Server([*driver.PORTVAKT, "serve"], environment)
    server.time_calls([("calculate", {"expression": "1"}, bool)] * 10_000, 32)
    server.close()
    (sample := scratch / "sample.txt").write_text(texts.text("english", 4096, random.Random(0)))
    print("\nCommand, on a log of 10,000 calls, median ms")
    for command in (
        *("--help", "approvals", "audit list", "audit checkpoint", "audit verify", "alerts"),
        *("grants list", "token list", "token issue --agent assistant", "policy check desktop"),
        *(f"scan {sample}", "call calculate expression=1"),
    ):
        samples = []
        for _ in range(REPEATS):
            started = time.perf_counter()
            line = [*driver.PORTVAKT, *command.split()]
            subprocess.run(line, env=os.environ | environment, capture_output=True, check=True)
            samples.append(time.perf_counter() - started)
        print(f"{command.replace(str(sample), 'FILE'):38}{statistics.median(samples) * 1000:10.0f}")


def watch_memory(scratch, environment, calls):
    (folder := scratch / "reads").mkdir()
    files = texts.write_files(folder, ["english", "code", "norwegian"], 4096, 1000)
    jobs = [
        ("read_text_file", {"path": path}, lambda it, text=text: text in text_of(it))
        for path, text in files.items()
    ]
    server = Server([*driver.PORTVAKT, "serve", str(folder)], environment)
    print("\nCalls so far, memory in MB, and ms a call with 32 in flight")
    for done in itertools.takewhile(lambda done: done <= calls, itertools.count(1000, 1000)):
        seconds = server.time_calls(jobs, 32)
        if done % max(calls // 10, 1000) == 0:
            print(f"{done:10,}{server.memory_mb():10.0f}{seconds * 1000:10.3f}", flush=True)
    server.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["tools", "commands", "memory"])
    parser.add_argument("--calls", type=int, default=1_000_000)
    options = parser.parse_args()
    driver.print_machine()
    with tempfile.TemporaryDirectory() as name, stand_in.serve() as weather:
        scratch = Path(name)
        environment = {"PORTVAKT_HOME": str(scratch / "home"), "PORTVAKT_MET_URL": weather}
        environment["PORTVAKT_APPROVAL_WAIT"] = "0"
        if "tools" in options.parts:
            time_tools(scratch, environment)
        if "commands" in options.parts:
            time_commands(scratch, environment)
        if "memory" in options.parts:
            watch_memory(scratch, environment, options.calls)


if __name__ == "__main__":
    main()
