"""200 clients on two replicas behind nginx, while a replica is killed and PostgreSQL crashes."""

import asyncio
import itertools
import json
import random
import re
import time
from collections import Counter
from contextlib import ExitStack
from decimal import Decimal
from typing import NamedTuple

from portvakt.harness import Called
from portvakt.sessions import tokens
from portvakt.state import State
from tests.customers.desk import EXAMPLES, write_policy
from tests.replicas.shop import WHY, shared_environment
from tests.support.http import MODERN, HttpServer
from tests.support.needs import free_port
from tests.support.nginx import Balancer
from tests.support.postgres import Postgres
from tests.support.server import cli, eventually, rows
from tests.support.smtp import MailServer

CLIENTS = 200
CUSTOMERS = range(100, 150)
BUDGET = 100
HOLD = "2s"
REPLIES_A_PHASE = 400
MOST_CALLS = 200
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Answer(NamedTuple):
    customer: int
    tool: str
    arguments: dict
    reply: Called


class Crowd:
    """Each client repeats a call that failed or got no reply, as hosts and models do."""

    def __init__(self, port):
        self.port = port
        self.answers = []
        self.served = self.unanswered = 0
        self.stopping = False
        self._cents = {customer: itertools.count(901) for customer in CUSTOMERS}

    def _choose(self, chance, customer):
        # No two refunds or mails are alike, so that one that happens twice stands out.
        cents = next(self._cents[customer])
        refund = {"order_id": customer * 100 + chance.randrange(2), "amount": f"{cents / 100:.2f}"}
        mail = {"subject": f"Note {cents} for {customer}", "body": "It is on its way."}
        calls = [
            ("get_customer_profile", {}),
            ("get_order_history", {}),
            ("process_refund", refund | WHY),
            ("send_notification", mail | WHY),
        ]
        return chance.choices(calls, (4, 4, 3, 1))[0]

    async def _post(self, token, tool, arguments):
        params = {"name": tool, "arguments": arguments, "_meta": ENVELOPE}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            writer.write(
                f"POST /mcp HTTP/1.0\r\nhost: 127.0.0.1\r\nauthorization: Bearer {token}\r\n"
                "accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n"
                f"mcp-protocol-version: {MODERN}\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n"
                f"content-length: {len(body)}\r\n\r\n{body}".encode()
            )
            head, _, rest = (await reader.read()).partition(b"\r\n\r\n")
        finally:
            writer.close()
        assert head.split()[1] in (b"200", b"502", b"503"), (head, rest)
        try:
            return Called(json.loads(rest.rpartition(b"data: ")[2])["result"])
        except (ValueError, KeyError):
            return None

    async def client(self, number, customer, token):
        chance, again = random.Random(number), None
        for _ in range(MOST_CALLS):
            if self.stopping:
                return
            call = again or self._choose(chance, customer)
            reply = await self._post(token, *call)
            if reply is None:
                self.unanswered += 1
            else:
                self.answers.append(Answer(customer, *call, reply))
            again = call if reply is None or reply.outcome == "failed" else None
            self.served += again is None
            await asyncio.sleep(0.3 if again else 0)

    async def is_served(self):
        goal, deadline = self.served + REPLIES_A_PHASE, time.monotonic() + 60
        while self.served < goal:
            assert time.monotonic() < deadline, (self.served, self.unanswered, self.failures())
            await asyncio.sleep(0.01)

    def failures(self):
        return Counter(it.reply.text[:70] for it in self.answers if it.reply.outcome == "failed")


def stock(postgres, owner):
    each = f"FROM generate_series({CUSTOMERS[0]}, {CUSTOMERS[-1]}) n"
    postgres.sql(
        owner,
        "INSERT INTO customers (id, name, email)"
        f" SELECT n, 'Person ' || n, 'person' || n || '@example.com' {each};"
        "INSERT INTO orders (id, customer_id, status, total, currency)"
        f" SELECT n * 100 + k, n, 'delivered', 5000, 'USD' {each}, generate_series(0, 1) k",
    )


def issue_tokens(environment):
    def issue(tx):
        return [
            (it, tokens.issue(tx, by="test", agent="billing", customer=str(it), ttl=1800).token)
            for it in itertools.islice(itertools.cycle(CUSTOMERS), CLIENTS)
        ]

    with State(environment) as state:
        return state.change(issue)


async def storm(crowd, issued, postgres, victim, revive):
    async with asyncio.TaskGroup() as clients:
        for number, (customer, token) in enumerate(issued):
            clients.create_task(crowd.client(number, customer, token))
        await crowd.is_served()
        victim.process.kill()
        await crowd.is_served()
        await asyncio.to_thread(revive)
        await crowd.is_served()
        await asyncio.to_thread(postgres.stop)
        await asyncio.sleep(1.5)
        await asyncio.to_thread(postgres.start)
        for _ in range(2):
            await crowd.is_served()
        crowd.stopping = True


def test_a_killed_replica_and_a_crashed_database_lose_and_repeat_nothing(tmp_path):
    with ExitStack() as stack:
        postgres = Postgres()
        stack.callback(postgres.remove)
        smtp = stack.enter_context(MailServer(tmp_path, "none"))
        environment, shop = shared_environment(postgres)
        environment |= smtp.environment
        store = environment["PORTVAKT_DATABASE_URL"]
        stock(postgres, shop)
        mail = {"sender": "help@example.com", "smtp": smtp.settings, "delay": HOLD}
        tables = {"mail": mail, "customers": {"refund_hold": HOLD}}
        policy = write_policy(tmp_path, EXAMPLES / "shop-postgres.toml", **tables)
        ports, replicas = [free_port(), free_port()], []

        def replica(number):
            env = environment | {"PORTVAKT_HOME": str(tmp_path / f"home-{number}")}
            address = f"127.0.0.1:{ports[number]}"
            server = HttpServer("--policy", policy, env=env, address=address)
            replicas.append(stack.enter_context(server))
            return server

        victim, survivor = replica(0), replica(1)
        balancer = stack.enter_context(Balancer(tmp_path, ports))
        crowd, started = Crowd(balancer.port), time.monotonic()
        asyncio.run(storm(crowd, issue_tokens(survivor.env), postgres, victim, lambda: replica(0)))
        seconds = time.monotonic() - started
        # What met the outage may have been put off for a while. All else has to finish.
        busy = (
            "SELECT 1 FROM actions WHERE state = 'running'"
            " OR (state = 'staged' AND due < date_part('epoch', now()) + 2)"
        )
        eventually(lambda: not postgres.sql(store, busy), 60)
        assert min(map(balancer.served_by, ports)) > REPLIES_A_PHASE / 2
        assert "Traceback" not in survivor.log()
        for server in replicas:
            server.stop()

        states = dict(postgres.sql(store, "SELECT id, state FROM actions"))
        paid = postgres.sql(shop, "SELECT order_id / 100, amount, portvakt_call FROM refunds")
        mailed = [(it["subject"], it["to"]) for it in smtp.messages]
        logged = {row["call"]: row for row in rows("audit", "list", "--all", env=environment)}
        for home in ("home-0", "home-1"):
            cli("audit", "verify", env=environment | {"PORTVAKT_HOME": str(tmp_path / home)})

    outcomes = Counter(it.reply.outcome for it in crowd.answers)
    print(
        f"\n{seconds:.0f} s: {outcomes}, {crowd.unanswered} unanswered, {len(paid)} refunds paid,"
    )
    print(f"{len(mailed)} mails sent, actions {Counter(states.values())}")
    assert crowd.unanswered and len(paid) > 200 and len(mailed) > 50

    assert len({(customer, amount) for customer, amount, _ in paid}) == len(paid)
    assert len({subject for subject, _ in mailed}) == len(mailed)
    totals = Counter()
    for customer, amount, call in paid:
        totals[customer] += amount
        assert states[call] in ("done", "unknown")
    assert BUDGET - 15 < max(totals.values()) <= BUDGET
    assert all(f"person{subject[-3:]}@example.com" in to for subject, to in mailed)

    paid_calls = {call: (customer, amount) for customer, amount, call in paid}
    subjects = {subject for subject, _ in mailed}
    for customer, tool, arguments, reply in crowd.answers:
        assert set(re.findall(r"[Pp]erson ?(\d+)", reply.text)) <= {str(customer)}
        if reply.outcome == "failed":
            in_doubt = "check_approval" in reply.text or "Do not repeat it" in reply.text
            assert in_doubt or reply.id not in paid_calls, reply.text
            continue
        assert (logged[reply.id]["customer"], logged[reply.id]["tool"]) == (str(customer), tool)
        if tool == "get_customer_profile":
            assert f"Person {customer}" in reply.text
        elif tool == "get_order_history":
            assert {int(order["id"]) // 100 for order in reply.data["orders"]} == {customer}
        elif states.get(reply.id) == "done" and tool == "process_refund":
            assert paid_calls[reply.id] == (customer, Decimal(arguments["amount"]))
        elif states.get(reply.id) == "done":
            assert arguments["subject"] in subjects
