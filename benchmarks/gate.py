"""What the gate costs: remembering a result, and judging a message against a session's reading."""

import sysconfig
import tempfile
import time
from functools import partial
from pathlib import Path

from portvakt.home import Home
from portvakt.sessions import memory
from portvakt.store.database import open_database
from portvakt_policies.gate import Reading, questions
from portvakt_policies.sections.gate import Gate
from portvakt_policies.vocabulary import Effect, Facts, Trust

SETTINGS = Gate(established=("ann@example.com",))
MAIL = "Hello Ann, the meeting is moved to Friday at noon. " * 10


def cpu_us(work):
    start = time.process_time()
    for step in work:
        step()
    return (time.process_time() - start) * 1e6 / len(work)


def judge(transaction, session, text):
    facts = Facts(Effect.MESSAGE, recipients=("ann@example.com",), text=text)
    return questions(facts, SETTINGS, memory.recall(transaction, session, "scope", facts))


def measure(database, pages):
    def remember(session, page, keep_text):
        reading = Reading("call", "/notes/page.py", Trust.SHARED, page)
        database.write(
            lambda t: memory.remember(t, session, reading, keep_text=keep_text), sync=False
        )

    for session, count, keep_text in (("a", 900, False), ("b", 10, True), ("c", 900, True)):
        cost = cpu_us([partial(remember, session, page, keep_text) for page in pages[:count]])
        print(f"remember and commit 4 KB, {keep_text=}, {count} times: {cost:.0f} us")
    messages = {
        "a short mail": MAIL,
        "100 KB of mail": MAIL * 200,
        "100 KB of [a](": "[a](" * 25000,
    }
    for session, read in (("b", "40 KB"), ("c", "3.7 MB")):
        for name, text in messages.items():
            ask = partial(database.read, partial(judge, session=session, text=text))
            print(f"judge {name} after reading {read}: {cpu_us([ask] * 3) / 1000:.1f} ms")


def main():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    pages = [text[start : start + 4096] for start in range(0, len(text), 4096)]
    with tempfile.TemporaryDirectory() as folder:
        database = open_database(Home.find({"PORTVAKT_HOME": folder}), {})
        measure(database, pages)
        database.close()


if __name__ == "__main__":
    main()
