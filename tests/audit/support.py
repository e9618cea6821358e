"""A small real log, and the commands that work on it."""

import json
import os
import shutil
from contextlib import closing

import apsw
from click.testing import CliRunner

from portvakt.audit.log import AuditLog
from portvakt.audit.record import Record, new_call_id
from portvakt.cli.main import main
from portvakt.home import Home
from portvakt.store.database import URL_VARIABLE, database_url, open_database


def open_log(root=None, environment=None):
    home = Home(root) if root else Home.find()
    environment = {URL_VARIABLE: "" if root else database_url(os.environ)} | (environment or {})
    return AuditLog(open_database(home, environment), home, environment)


def add(log, event="call", outcome="done", *, call=None, tool="read_text_file", **body):
    agent, customers = body.pop("agent", "desktop"), body.pop("customers", ())
    body = {"session": "s1", "user": "kari", "customer": None, **body}
    record = Record(call or new_call_id(), event, agent, tool, "files", outcome, body, customers)
    log.transact(lambda transaction: transaction.records.append(record), sync=False)
    return record.call


def fill(log, count):
    return [add(log, arguments={"path": f"/notes/{number}.md"}) for number in range(count)]


def refund(log, customer="1", **body):
    """A call of four records."""
    shared = {"tool": "process_refund", "agent": "billing", "customer": customer}
    call = add(log, "call", "pending", arguments={"amount": "250"}, **shared, **body)
    decision = {"approver": "ola", "channel": "cli", "decision": "approve"}
    add(log, "decision", "staged", call=call, **decision, **shared)
    add(log, "intent", "running", call=call, **shared)
    add(log, "outcome", "done", call=call, result={"summary": "Paid by Visa"}, **shared)
    return call


def tamper(log, sql, *parameters):
    log.database.write(lambda transaction: transaction.run(sql, parameters))


def back_up(log, target):
    with closing(apsw.Connection(str(log.home.root / "portvakt.db"))) as source:
        source.execute("VACUUM INTO ?", (str(target),))


def restore(log, backup):
    log.database.close()
    for file in log.home.root.glob("portvakt.db*"):
        file.unlink()
    shutil.copy(backup, log.home.root / "portvakt.db")


def audit(*arguments, expect=0):
    result = CliRunner().invoke(main, ["audit", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result.output


def listed(*arguments):
    return [json.loads(line) for line in audit("list", "--json", *arguments).splitlines()]
