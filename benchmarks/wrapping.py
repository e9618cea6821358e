"""The time that wrapping adds to a call, with every guard on, beside two other proxies.

Run: python -m benchmarks.wrapping [1KB] [50KB] [5MB] [--rounds N] [--upstream filesystem]
"""

import argparse
import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import driver, texts
from benchmarks.driver import Server, interleave, text_of

# Bytes, files, and calls in a block.
SIZES = {"1KB": (1000, 300, 100), "50KB": (50_000, 60, 30), "5MB": (5_000_000, 3, 3)}
# The most that we may add, as a share of what the other adds.
TARGETS = {
    ("1KB", "FastMCP proxy"): 1 / 2,
    ("50KB", "FastMCP proxy"): 2 / 3,
    ("1KB", "Kairoseki"): 1 / 4,
    ("50KB", "Kairoseki"): 1 / 20,
}


def contenders(upstream):
    return {
        "direct": upstream,
        "Portvakt": [*driver.PORTVAKT, "wrap", "--", *upstream],
        "FastMCP proxy, one client": driver.fastmcp("fastmcp_proxy.py", "kept", *upstream),
        "FastMCP proxy": driver.fastmcp("fastmcp_proxy.py", "default", *upstream),
        "Kairoseki": [driver.peer("kairoseki/bin/kairoseki"), "run", "--", *upstream],
    }


def has_both_ends(text, result):
    """A guard may mask something in between, but may not cut the text short."""
    shown = text_of(result)
    return len(shown) > 0.9 * len(text) and text[:20] in shown and text[-20:] in shown


def compare(size, kind, rounds, scratch):
    length, count, block = SIZES[size]
    (folder := scratch / "files").mkdir()
    files = texts.write_files(folder, ["english", "code", "norwegian"], length, count)
    tool, upstream = "read_text_file", driver.reference_filesystem(folder)
    if kind == "notes":
        script = driver.HERE / "peers" / "prepared_texts.py"
        tool, upstream = "read_note", [sys.executable, str(script), str(folder)]
    homes = {"PORTVAKT_HOME": str(scratch / "ours"), "KAIROSEKI_HOME": str(scratch / "theirs")}
    servers = {name: Server(command, homes) for name, command in contenders(upstream).items()}
    jobs = [(tool, {"path": path}, partial(has_both_ends, text)) for path, text in files.items()]

    def time_block(server, endless):
        return [server.time_call(job) for job in itertools.islice(endless, block)]

    try:
        for server in servers.values():
            server.request("tools/list", {})
        blocks = {it: partial(time_block, servers[it], itertools.cycle(jobs)) for it in servers}
        medians = interleave(blocks, rounds)
    finally:
        for server in servers.values():
            server.close()
    direct = medians.pop("direct")
    ours = medians["Portvakt"] - direct
    print(f"\n{size}: {direct * 1000:.3f} ms direct. Added:")
    for name, seconds in medians.items():
        line = f"  {name:30} {(seconds - direct) * 1000:10.3f} ms"
        if name != "Portvakt":
            line += f"  Portvakt adds {(share := ours / (seconds - direct)):.3f} of that"
        if target := TARGETS.get((size, name.partition(",")[0])):
            line += f" (target {target:.3f}: {'met' if share <= target else 'MISSED'})"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", metavar="SIZE", help=", ".join(SIZES))
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--upstream", choices=["notes", "filesystem"], default="notes")
    options = parser.parse_args()
    driver.print_machine()
    for size in options.sizes or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            compare(size, options.upstream, options.rounds, Path(scratch))


if __name__ == "__main__":
    main()
