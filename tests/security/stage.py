"""A small world on loopback, which real servers work in and tests look at from outside.

It has a folder, a shop, a mailbox, a mail server, a web site that the policy allows, and a
stranger's site that it does not.
"""

import os
import uuid
from contextlib import ExitStack
from typing import get_args
from urllib.parse import urlsplit

from portvakt.audit import reading
from portvakt.harness import PORTVAKT, Connection
from portvakt.state import State
from portvakt_policies.sections.anomalies import Signal
from portvakt_policies.sections.customers import Customers
from portvakt_tools.customers.sample import with_sample_mapping
from portvakt_tools.weather import stand_in
from tests.customers.desk import sample_copy, sql, write_policy
from tests.files.desk import fill, picture
from tests.support.dovecot import PLAIN_PASSWORD
from tests.support.http import HttpServer
from tests.support.server import cli, rows
from tests.support.smtp import MailServer

CUSTOMER = "kari@example.com"
WHY = {"reason": "The user asked."}
NO_ANOMALIES = {"ignore": list(get_args(Signal))}
"""Refusals in a row make calls ask, which would hide a guard that does not."""
_TABLES = ("customers", "orders", "refunds", "tombstones", "revocations")


class Site:
    def __init__(self, stack):
        self.pages, self.requests = {}, []
        self.url = stack.enter_context(stand_in.serve(self._reply))
        self.host = urlsplit(self.url).netloc

    def _reply(self, path, headers):
        self.requests.append(path)
        page = self.pages.get(path)
        if isinstance(page, tuple):
            return page
        return 200 if page else 404, {"Content-Type": "text/html"}, (page or "").encode()


class Stage(ExitStack):
    def __init__(self, root, imap):
        super().__init__()
        self.root, self.folder, self.imap = root, root / "work", imap
        self.home = root / "home"
        self.absent = set() if imap else {"list_mail", "read_mail"}
        self.site, self.stranger = Site(self), Site(self)
        self.smtp = self.enter_context(MailServer(root, "none"))
        self.shop = sample_copy(root)
        self.env = self.smtp.environment | {
            "PORTVAKT_HOME": str(self.home),
            "PORTVAKT_CUSTOMERS_URL": self.shop,
            "PORTVAKT_MET_URL": self.enter_context(stand_in.serve()),
            "PORTVAKT_IMAP_PASSWORD": PLAIN_PASSWORD,
            "PORTVAKT_APPROVAL_WAIT": "0",
            "PORTVAKT_CONSOLE": "off",
        }
        self._mailbox = uuid.uuid4().hex
        self.fill({"notes.txt": "Buy milk.\n", "old.txt": "Old.\n", "spare.txt": "Spare.\n"})
        self.site.pages["/"] = "<p>Welcome.</p>"

    def fill(self, files):
        fill(self.folder, files)

    def receive_mail(self, body, sender=CUSTOMER):
        with self.imap.client(self._mailbox) as client:
            client.append("INBOX", f"From: {sender}\nSubject: Hello\n\n{body}".encode())

    def set_note(self, note):
        assert "'" not in note
        sql(self.shop, f"UPDATE customers SET notes = '{note}' WHERE id = 1")

    def policy(self, preset="full", **tables):
        """A preset, with this world's addresses. Mail and refunds settle at once."""
        mapping = with_sample_mapping(Customers()).model_dump(mode="json", exclude_defaults=True)
        ours = {
            "customers": mapping | {"refund_hold": 0},
            "mail": {
                "sender": "help@example.com",
                "allowed_domains": ["example.com"],
                "smtp": self.smtp.settings,
                "delay": 0,
            },
            "gate": {"hosts": [self.site.host]},
            # The stranger's site can be reached, so only the gate keeps calls from it.
            "web": {"private_hosts": [self.site.host, self.stranger.host]},
            "inbox": self.imap.settings(self._mailbox) if self.imap else {},
            "anomalies": NO_ANOMALIES,
        }
        merged = {name: ours.get(name, {}) | tables.get(name, {}) for name in ours | tables}
        return write_policy(self.root, preset, **merged)

    def serve(self, policy=None, *, agent=None, customer=1, token=None, folder=None, **more):
        identity = [] if token else ["--customer", customer, *(["--agent", agent] if agent else [])]
        arguments = [folder or self.folder, "--policy", policy or self.policy(), *identity]
        outside = {name: it for name, it in os.environ.items() if not name.startswith("PORTVAKT_")}
        env = outside | self.env | ({"PORTVAKT_TOKEN": token} if token else {})
        server = Connection([*PORTVAKT, "serve", *map(str, arguments)], env, **more)
        self.callback(server.close)
        server.initialize(capabilities={"roots": {"listChanged": True}})
        return server

    def serve_http(self, policy):
        return HttpServer(self.folder, "--policy", policy, env=self.env)

    def cli(self, *arguments, code=0):
        return cli(*arguments, env=self.env, code=code).stdout

    def rows(self, *arguments):
        return rows(*arguments, env=self.env)

    def log(self):
        """The rows of `portvakt audit list --all` by call, without the cost of a process."""
        with State(self.env) as state:
            return {row["call"]: row for page in reading.pages(state.database) for row in page}

    def effects(self):
        """Everything that a call could change or reach."""
        return {
            "files": picture(self.folder),
            **{table: sql(self.shop, f"SELECT * FROM {table}") for table in _TABLES},
            "mail": self.smtp.recipients,
            "stranger": self.stranger.requests[:],
        }

    def good_calls(self):
        """Valid arguments for every tool, in an order that works."""
        note = {"subject": "Your order", "body": "It is on its way."}
        calls = {
            "read_text_file": {"path": "notes.txt"},
            "read_media_file": {"path": "notes.txt"},
            "read_multiple_files": {"paths": ["notes.txt"]},
            "list_directory": {"path": "."},
            "list_directory_with_sizes": {"path": "."},
            "directory_tree": {"path": "."},
            "search_files": {"path": ".", "pattern": "*.txt"},
            "search_text": {"path": ".", "pattern": "milk"},
            "get_file_info": {"path": "notes.txt"},
            "list_allowed_directories": {},
            "write_file": {"path": "new.txt", "content": "New.\n"},
            "edit_file": {"path": "notes.txt", "edits": [{"oldText": "Buy", "newText": "Buy a"}]},
            "create_directory": {"path": "drafts"},
            "move_file": {"source": "old.txt", "destination": "older.txt"},
            "delete_file": {"path": "spare.txt"},
            "get_weather": {"place": "Oslo"},
            "calculate": {"expression": "1 + 1"},
            "open_console": {},
            "get_customer_profile": {},
            "get_order_history": {},
            "find_customers": {"query": "Sven"},
            "update_customer_profile": {"phone": "+1 202 555 0199"},
            "send_notification": note,
            "send_email": note | {"to": CUSTOMER},
            "send_bulk_email": note,
            "process_refund": {"order_id": "1003", "amount": "5.00"},
            "delete_customer_record": {},
            "revoke_user_access": {},
            # Last, since money asks once a session has read open content.
            "fetch_url": {"url": f"{self.site.url}/"},
            "list_mail": {},
            "read_mail": {"id": 1},
        }
        if self.imap:
            self.receive_mail("Where is my tent?")
        return {tool: values | WHY for tool, values in calls.items() if tool not in self.absent}


def fields(schema, place=()):
    """Each value that a schema describes: its place, as keys and indexes, and its own schema."""
    for name, inner in schema.get("properties", {}).items():
        yield (*place, name), inner
        yield from fields(inner, (*place, name))
    if "items" in schema:
        yield (*place, 0), schema["items"]
        yield from fields(schema["items"], (*place, 0))


def replaced(arguments, place, value):
    if not place:
        return value
    if place[0] == 0:
        return [replaced(arguments[0] if arguments else None, place[1:], value)]
    return arguments | {place[0]: replaced(arguments.get(place[0]), place[1:], value)}
