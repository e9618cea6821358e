"""Writes, edits and walks over stdio, beside the reference filesystem server.

Run: python -m benchmarks.changes [write] [walk] [--rounds N]
"""

import argparse
import itertools
import os
import random
import tempfile
import time
from pathlib import Path

from benchmarks import driver, texts
from benchmarks.driver import Server, interleave, report, text_of


def change_block(server, folder, tool, size, count):
    """Changes files that the session has written itself, and checks each on disk."""
    chooser = random.Random(size)
    paths = [folder / f"{tool}-{size}-{number}.txt" for number in range(count)]
    versions = itertools.count()
    contents = {}

    def write(path):
        body = texts.text(chooser.choice(["english", "code", "norwegian"]), size, chooser)
        contents[path] = f"version {next(versions)};\n{body}"
        return "write_file", {"path": str(path), "content": contents[path]}

    def edit(path):
        old, _, body = contents[path].partition("\n")
        new = f"version {next(versions)};"
        contents[path] = f"{new}\n{body}"
        return "edit_file", {"path": str(path), "edits": [{"oldText": old, "newText": new}]}

    def timed(change, path):
        job = change(path)
        return server.time_call((*job, lambda _: path.read_bytes() == contents[path].encode()))

    for path in paths:
        timed(write, path)
    return lambda: [timed(write if tool == "write" else edit, path) for path in paths]


def sync_block(folder, size, count):
    """What our durability costs alone: a synced append for the snapshot, and a synced new file."""

    def sync_time(path, mode):
        with open(path, mode, buffering=0) as file:
            file.write(os.urandom(size))
            started = time.perf_counter()
            os.fsync(file.fileno())
            return time.perf_counter() - started

    return lambda: [
        sync_time(folder / "journal", "ab") + sync_time(folder / f"synced-{number}", "wb")
        for number in range(count)
    ]


def walks(servers, folder, rounds):
    tree = folder / "tree"
    for number in range(50_000):
        path = (
            tree
            / f"d{number // 2500}"
            / f"e{number // 50}"
            / f"file-{number}.{'md' if number % 500 == 0 else 'txt'}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    search = {"path": str(tree), "pattern": "**/*.md"}
    job = ("search_files", search, lambda result: text_of(result).count(".md") >= 100)
    blocks = {name: lambda it=server: [it.time_call(job)] for name, server in servers.items()}
    report("search_files, 50,000 files", interleave(blocks, rounds))

    def first_page(server):
        job = ("directory_tree", {"path": str(tree)}, lambda result: "file-0.md" in text_of(result))
        return [server.time_call(job)]

    blocks = {name: lambda it=server: first_page(it) for name, server in servers.items()}
    report("directory_tree, 50,000 files (ours stops at a page)", interleave(blocks, rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["write", "walk"])
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    driver.print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "files")
        environment = {"PORTVAKT_HOME": str(Path(scratch, "home"))}
        for name in ("Portvakt", "Node reference"):
            (root / name).mkdir(parents=True)
        servers = {
            "Portvakt": Server([*driver.PORTVAKT, "serve", str(root)], environment),
            "Node reference": Server(driver.reference_filesystem(root)),
        }
        cases = itertools.product(("write", "edit"), ((4096, 50), (1 << 20, 5)))
        for tool, (size, count) in cases if "write" in options.parts else ():
            blocks = {
                name: change_block(server, root / name, tool, size, count)
                for name, server in servers.items()
            }
            blocks["two syncs alone"] = sync_block(Path(scratch), size, count)
            report(f"{tool}, {size >> 10} KB", interleave(blocks, options.rounds))
        if "walk" in options.parts:
            walks(servers, root, max(options.rounds // 3, 1))
        for server in servers.values():
            server.close()


if __name__ == "__main__":
    main()
