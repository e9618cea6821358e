"""A raw JSON-RPC driver that times servers side by side and checks every reply.

Peers are found through PORTVAKT_PEERS, a folder that `benchmarks/install_peers.sh` fills.
"""

import compileall
import json
import os
import platform
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("PORTVAKT_PEERS", HERE.parent / ".cache" / "peers"))
PORTVAKT = [str(Path(sys.executable).with_name("portvakt"))]
QUIET_FASTMCP = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_SHOW_SERVER_BANNER": "false",
}
Check = Callable[[dict], bool]
Job = tuple[str, dict, Check]
"""A tool, its arguments, and a check of the result."""


def peer(relative: str) -> str:
    path = PEERS / relative
    if not path.exists():
        sys.exit(f"{path} is missing. Run benchmarks/install_peers.sh, or set PORTVAKT_PEERS.")
    return str(path)


def fastmcp(script: str, *arguments: str) -> list[str]:
    return [peer("fastmcp/bin/python"), str(HERE / "peers" / script), *arguments]


def reference_filesystem(folder: Path) -> list[str]:
    return [peer("node/node_modules/.bin/mcp-server-filesystem"), str(folder)]


def text_of(result: dict) -> str:
    return "\n".join(block.get("text", "") for block in result["content"])


class Server:
    """Only the round trip is timed: requests are encoded before, and replies parsed after."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None):
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PORTVAKT_CONSOLE": "off", **QUIET_FASTMCP, **(environment or {})},
            bufsize=1 << 20,
        )
        self._id = 0
        hello = {"name": "benchmark", "version": "1"}
        self.request(
            "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": hello}
        )
        self._send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def _frame(self, method: str, params: dict) -> bytes:
        self._id += 1
        frame = {"jsonrpc": "2.0", "id": self._id, "method": method, "params": params}
        return json.dumps(frame, ensure_ascii=False).encode() + b"\n"

    def _send(self, data: bytes) -> None:
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def _reply(self) -> bytes:
        while b'"method"' in (line := self.process.stdout.readline())[:40]:
            pass
        return line

    def request(self, method: str, params: dict) -> dict:
        self._send(self._frame(method, params))
        return json.loads(self._reply())["result"]

    def time_call(self, job: Job) -> float:
        return self.time_calls([job], 1)

    def time_calls(self, jobs: Sequence[Job], in_flight: int) -> float:
        """Seconds a call, with this many kept in flight."""
        first = self._id + 1
        frames = [self._frame("tools/call", {"name": job[0], "arguments": job[1]}) for job in jobs]
        lines = []
        started = time.perf_counter()
        self._send(b"".join(frames[:in_flight]))
        for number in range(in_flight, len(jobs) + in_flight):
            lines.append(self._reply())
            if number < len(jobs):
                self._send(frames[number])
        elapsed = time.perf_counter() - started
        for reply in map(json.loads, lines):
            result = reply.get("result")
            if not result or result.get("isError") or not jobs[reply["id"] - first][2](result):
                sys.exit(f"A wrong reply from {self.process.args}: {str(reply)[:500]}")
        return elapsed / len(jobs)

    def memory_mb(self) -> float:
        shown = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])
        return int(shown) / 1024

    def close(self) -> None:
        self.process.stdin.close()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()


def interleave(blocks: Mapping[str, Callable[[], list[float]]], rounds: int) -> dict[str, float]:
    """Run each contender's block once a round, in shuffled order, after a round to warm up.

    Returns the median of each one's samples.
    """
    samples: dict[str, list[float]] = {name: [] for name in blocks}
    shuffler = random.Random(0)
    for number in range(rounds + 1):
        for name in shuffler.sample(list(blocks), len(blocks)):
            taken = blocks[name]()
            samples[name] += taken if number else []
    return {name: statistics.median(taken) for name, taken in samples.items()}


def report(title: str, medians: Mapping[str, float], ours: str = "Portvakt") -> None:
    print(f"\n{title}")
    for name, seconds in medians.items():
        ratio = "" if name == ours else f"  {seconds / medians[ours]:6.2f} x {ours}'s time"
        print(f"  {name:34} {seconds * 1000:10.3f} ms{ratio}", flush=True)


def print_machine() -> None:
    # An installed package has its bytecode, and a checkout may not.
    for package in ("server", "tools", "policies"):
        compileall.compile_dir(HERE.parent / package, quiet=2)
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
