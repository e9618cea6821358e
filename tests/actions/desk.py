"""A real runtime on a thread of the test's own process, and commands run in that process too."""

import json
import os
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import apsw
import tomlkit
from anyio.from_thread import start_blocking_portal
from click.testing import CliRunner

from portvakt.cli.main import main
from portvakt.configuration import Options
from portvakt.middleware.call import Request
from portvakt.runtime import Runtime
from portvakt.sessions.session import Caller
from portvakt.state import State
from portvakt_tools.customers import sample
from tests.support.server import eventually

MINUTE, HOUR, DAY = 60, 3600, 86400
NOTE = {"subject": "Your order", "body": "It is on its way."}


class Desk:
    """One session. `session` and `with_token` give others on the same runtime."""

    def __init__(self, portal, runtime, caller, stop):
        self.portal, self.runtime, self.caller, self.stop = portal, runtime, caller, stop

    @classmethod
    def open(cls, options, agent=None, customer=None, env=None):
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            runtime = Runtime(options, os.environ | (env or {}))
            stack.enter_context(portal.wrap_async_context_manager(runtime))
            return cls(
                portal, runtime, runtime.local_caller(agent, customer), stack.pop_all().close
            )

    def session(self, agent=None, customer=None):
        caller = self.runtime.local_caller(agent, customer and str(customer))
        return Desk(self.portal, self.runtime, caller, self.stop)

    def with_token(self, token):
        return Desk(self.portal, self.runtime, Caller.with_token(token), self.stop)

    def begin(self, tool, /, **arguments):
        values = {key: str(it) if isinstance(it, Path) else it for key, it in arguments.items()}
        request = Request(self.caller, tool, {"reason": "The user asked."} | values)
        return self.portal.start_task_soon(self.runtime.call, request)

    def call(self, tool, /, **arguments):
        return self.begin(tool, **arguments).result(60)

    def expect(self, outcome, tool, /, **arguments):
        reply = self.call(tool, **arguments)
        assert reply.outcome == outcome, reply.text
        return reply

    def done(self, tool, /, **arguments):
        return self.expect("done", tool, **arguments).call

    def held(self, tool, /, **arguments):
        return self.expect("pending", tool, **arguments).approval

    def staged(self, tool, /, **arguments):
        return self.expect("staged", tool, **arguments).call

    def settled(self, call):
        def finished():
            reply = self.call("check_approval", id=call)
            return reply.outcome not in ("pending", "staged") and reply

        return eventually(finished)

    def approved(self, call, *options):
        run("approve", call, "--yes", *options)
        return self.settled(call)

    def catch_up(self):
        self.portal.call(self.runtime.catch_up)


class Office:
    """Makes policies and desks, and closes the desks."""

    def __init__(self, root):
        self.root, self.folder, self.desks = root, root / "project", []
        self.folder.mkdir()

    def file(self, name, content="Some text.\n"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def policy(self, extends, name="policy", **tables):
        path = self.root / f"{name}.toml"
        path.write_text(tomlkit.dumps({"extends": extends, **tables}), encoding="utf-8")
        return str(path)

    def desktop(self, policy="desktop", env=None, tools=()):
        return self._open(Options(policy, [str(self.folder)], tools=tools), env=env)

    def shop(self, agent="billing", customer=1, policy="support", env=None):
        return self._open(Options(policy), agent, customer and str(customer), env)

    def _open(self, *arguments, **more):
        self.desks.append(Desk.open(*arguments, **more))
        return self.desks[-1]

    def close(self):
        for desk in self.desks:
            desk.stop()


class Clock:
    """The store's clock in this process, which a test can set forward or back."""

    def __init__(self, monkeypatch):
        self.offset = 0
        module = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + self.offset})
        monkeypatch.setattr("portvakt.store.sqlite.time", module)
        if "PORTVAKT_DATABASE_URL" in os.environ:
            from portvakt.store.postgres import _Transaction

            real = _Transaction.now.fget
            monkeypatch.setattr(_Transaction, "now", property(lambda it: real(it) + self.offset))

    def jump(self, seconds):
        self.offset += seconds

    def set(self, moment):
        self.offset = moment.timestamp() - time.time()


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def listed(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").stdout.splitlines()]


def shown(call):
    return listed("approvals", call)[0]


def issue(agent, *options):
    return run("token", "issue", "--agent", agent, *options).stdout.strip()


def stored(sql, *parameters):
    with State() as state:
        return state.read(lambda transaction: transaction.rows(sql, parameters))


def records(call):
    """A call's audit records, as event, outcome and body."""
    rows = stored(
        "SELECT event, outcome, body FROM audit_records JOIN audit_bodies USING (number)"
        " WHERE call = ? ORDER BY number",
        call,
    )
    return [(event, outcome, json.loads(body)) for event, outcome, body in rows]


def decisions(call):
    found = (body for event, _, body in records(call) if event == "decision")
    return [(body["decision"], body["channel"]) for body in found]


def home():
    return Path(os.environ["PORTVAKT_HOME"])


def in_the_shop(sql, path=None):
    with closing(apsw.Connection(str(path or next(home().rglob(sample.FILE_NAME))))) as shop:
        shop.set_busy_timeout(10_000)
        return shop.execute(sql).fetchall()


def refunds(order):
    paid = in_the_shop(f"SELECT amount FROM refunds WHERE order_id = {order} ORDER BY id")
    return [float(amount) for (amount,) in paid]


def unsent_mail():
    return list(home().rglob("*.eml"))
