"""Time the audit log at a million records: verifying, listing and appending.

python benchmarks/audit_log.py [--records N]

Needs about 2 GB of temporary disk space, and a POSIX system. A command's peak memory is
never reported as less than that of this script.
"""

import argparse
import hashlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from portvakt.audit.log import AuditLog
from portvakt.audit.record import Record, new_call_id
from portvakt.home import Home
from portvakt.store.database import open_database

BATCH = 5000
BLOCK = 200


def digest(value):
    return hashlib.sha256(str(value).encode()).hexdigest()


def read_record(number):
    body = {
        "session": digest(number // 500)[:16],
        "user": f"user{number // 500 % 20}",
        "customer": None,
        "client": "benchmark 1.0",
        "deployment": digest("deployment")[:16],
        "policy": digest("policy"),
        "arguments": {"path": f"/home/kari/notes/{number}.md"},
        "reason": "The user asked for a summary.",
        "result": {"digest": digest(number), "summary": "4,096 characters"},
        "trust": "shared",
    }
    return Record(new_call_id(), "call", "desktop", "read_text_file", "files.read", "done", body)


def append(log, records):
    log.transact(lambda transaction: transaction.records.extend(records), sync=False)


def new_log(folder, size):
    home = Home(folder)
    log = AuditLog(open_database(home, {}), home, {})
    log.check()
    for start in range(0, size, BATCH):
        append(log, [read_record(number) for number in range(start, min(start + BATCH, size))])
    log.keep_checkpoint()
    return log


def command(log, label, *arguments, expect):
    environment = {name: os.environ[name] for name in os.environ if "PORTVAKT" not in name}
    environment["PORTVAKT_HOME"] = str(log.home.root)
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "portvakt", "audit", *arguments],
        env=environment,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter() - started
    if status or expect not in output:
        sys.exit(f"{label} gave the wrong answer:\n{output}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{label:<24} {elapsed:7.2f} s {cpu:7.2f} s of CPU {megabytes:6.0f} MB", flush=True)


def compare_appends(logs):
    """In shuffled blocks, so that each log meets the same noise."""
    order = list(logs) * 40
    random.Random(1).shuffle(order)
    times = {name: [] for name in logs}
    for name in order:
        for record in [read_record(number) for number in range(BLOCK)]:
            started = time.perf_counter()
            append(logs[name], [record])
            times[name].append((time.perf_counter() - started) * 1e6)
    for name, taken in times.items():
        median, mean = statistics.median(taken), statistics.mean(taken)
        print(f"{'append, ' + name:<24} {median:7.0f} µs median {mean:5.0f} µs mean")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=1_000_000)
    size = parser.parse_args().records
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log = new_log(folder / "long", size)
        query = "SELECT call FROM audit_records WHERE number = 0"
        (oldest,) = log.database.read(lambda transaction: transaction.row(query))
        export, verified = str(folder / "export.jsonl"), f"Verified {size:,} records"
        command(log, "verify", "verify", expect=verified)
        command(log, "list", "list", expect=f"/{size - 1}.md")
        command(log, "list one session", "list", "--session", digest(0)[:16], expect="/499.md")
        command(log, "list, no such tool", "list", "--tool", "absent", expect="No call")
        command(log, "search all text", "list", "--search", "notes/0.md", expect=oldest)
        command(log, "show the oldest", "show", oldest, expect="notes/0.md")
        command(log, "prove the oldest", "prove", oldest, expect="\nindex 0\n")
        command(log, "report", "report", expect="The log verifies")
        command(log, "export", "export", export, expect=f"{size:,} records")
        command(log, "verify the export", "verify", export, expect=verified)
        compare_appends({"empty log": new_log(folder / "empty", 0), "long log": log})
        started = time.perf_counter()
        AuditLog(log.database, log.home, {}).check()
        print(f"{'check at start':<24} {(time.perf_counter() - started) * 1e3:7.1f} ms")


if __name__ == "__main__":
    main()
