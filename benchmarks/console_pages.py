"""Time the console's pages on a million records, through a real `portvakt console`.

python benchmarks/console_pages.py [--records N]

Every record is from the last hour, which is the worst case for the charts. There is a session
and a finished action for every 20 records. Needs about 1 GB of temporary disk space.
"""

import argparse
import html
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2
from audit_log import digest, new_log

from portvakt.harness import PORTVAKT, Connection

HELD = 30
REPEATS = 7


def add_history(transaction, count):
    ids = [(digest(number)[:16], number, transaction.now - number) for number in range(count)]
    transaction.run_many(
        "INSERT INTO sessions (id, key, kind, agent, created) VALUES (?, ?, 'jwt', 'desktop', ?)",
        ids,
    )
    transaction.run_many(
        "INSERT INTO actions (id, number, finished, created, state, deployment, session, agent,"
        " tool, effect, rule, fingerprint, details) VALUES (?, ?, ?, 0, 'done', '', '',"
        " 'desktop', 'write_file', 'write', '', '', '{}')",
        ids,
    )


def timed(client, url):
    started = time.perf_counter()
    text = client.get(url).raise_for_status().text
    return text, (time.perf_counter() - started) * 1e3


def follow(client, url, expect):
    """As the page's script does, where one request is not enough. Returns each one's time."""
    times = []
    while url:
        text, taken = timed(client, url)
        times.append(taken)
        further = re.search(r'href="([^"]+)" data-follow', text)
        url = further and client.base_url.join(html.unescape(further[1]))
    if expect not in text:
        raise SystemExit(f"The page lacks {expect!r}:\n{text}")
    return times


def measure(client, label, url, expect, repeats=REPEATS):
    runs = [follow(client, url, expect) for _ in range(repeats)]
    median, slowest = statistics.median(map(sum, runs)), max(map(max, runs))
    print(
        f"{label:<34} {median:7.0f} ms median, in {len(runs[-1]):2} requests,"
        f" the slowest {slowest:4.0f} ms",
        flush=True,
    )


def measure_all(client, size, oldest):
    measure(client, "inbox", "/", f"held-{HELD - 1}.txt")
    measure(client, "pulse", "/pulse", f'"held":{HELD}')
    measure(client, "overview, first visit", "/overview", f"{size + HELD:,}", repeats=1)
    measure(client, "overview", "/overview", f"{size + HELD:,}")
    measure(client, "the oldest call", f"/calls/{oldest}", "notes/0.md")
    measure(client, "its proof", f"/calls/{oldest}/proof", "\nindex 0\n")
    started = time.perf_counter()
    measure(client, "activity, while the log verifies", "/activity", f"/{size - 1}.md")
    while "Checking" in (verdict := timed(client, "/verification")[0]):
        time.sleep(0.2)
    if "The log verifies" not in verdict:
        raise SystemExit(verdict)
    print(f"{'verifying, in the background':<34} {time.perf_counter() - started:7.1f} s")
    measure(client, "the oldest session", f"/activity?session={digest(0)[:16]}", "/499.md")
    measure(client, "search, a common word", "/activity?q=notes", f"/{size - 1}.md")
    measure(client, "search, only the oldest matches", "/activity?q=notes/0.md", oldest, 1)
    measure(client, "filter, nothing matches", "/activity?outcome=failed", "Nothing matches", 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=1_000_000)
    size = parser.parse_args().records
    with tempfile.TemporaryDirectory() as name:
        home, files = Path(name, "home"), Path(name, "files")
        database = new_log(home, size).database
        database.write(lambda transaction: add_history(transaction, size // 20))
        (oldest,) = database.read(
            lambda it: it.row("SELECT call FROM audit_records WHERE number = 0")
        )
        environment = {name: it for name, it in os.environ.items() if "PORTVAKT" not in name} | {
            "PORTVAKT_HOME": str(home),
            "PORTVAKT_CONSOLE": "off",
            "PORTVAKT_APPROVAL_WAIT": "0",
        }
        files.mkdir()
        with Connection([*PORTVAKT, "serve", str(files)], environment) as server:
            server.initialize()
            for number in range(HELD):
                (path := files / f"held-{number}.txt").write_text("A line.\n" * 20)
                server.call("delete_file", path=str(path))
        command = [*PORTVAKT, "console", "--no-open"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as console:
            try:
                link = console.stdout.readline().decode().strip()
                root = link.partition("/enter")[0]
                with httpx2.Client(base_url=root, trust_env=False, timeout=60) as client:
                    client.get(link)
                    measure_all(client, size, oldest)
            finally:
                console.terminate()
        database.close()


if __name__ == "__main__":
    main()
