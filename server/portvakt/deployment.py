"""A policy with its folders, back ends and wrapped command. Only its processes run its actions."""

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass, field
from functools import cached_property

from portvakt.store.database import Database, Transaction
from portvakt.store.locks import Locks


@dataclass(frozen=True)
class Deployment:
    policy: str
    """A preset's name or a file's real path."""
    folders: tuple[str, ...] = ()
    """Those named on the command line. The policy's own belong to the policy."""
    wrapped: tuple[str, ...] = ()
    """The wrapped command or address."""
    addresses: dict[str, str] = field(default_factory=dict)
    """Back ends, without passwords."""

    @cached_property
    def id(self) -> str:
        identity = [self.policy, sorted(self.folders), self.wrapped, sorted(self.addresses.items())]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]

    @property
    def variables(self) -> dict[str, str]:
        """The addresses that the environment gives."""
        return {name: address for name, address in self.addresses.items() if name.isupper()}

    def worker_command(self) -> str:
        """What a person can run to have its actions carried out."""
        if functions := self.addresses.get("functions"):
            return f"the application that offers {functions}"
        if not self.wrapped:
            variables = [f"{name}={shlex.quote(it)}" for name, it in self.variables.items() if it]
            worker = ["portvakt", "worker", "--once", "--policy", self.policy, *self.folders]
            return " ".join([*variables, shlex.join(worker)])
        name = self.addresses.get("name", "wrapped")
        wrap = shlex.join(["portvakt", "wrap", "--policy", self.policy, "--name", name])
        if folder := self.addresses.get("folder"):
            return f"cd {shlex.quote(folder)} && {wrap} -- {shlex.join(self.wrapped)}"
        # Only the host is stored, since an address can hold a key.
        return f"{wrap} --url {self.wrapped[0].partition('#')[0]}..."


def process_lock(process: str) -> list[str]:
    return [f"process:{process}"]


def register(transaction: Transaction, deployment: Deployment, process: str, policy: str) -> bool:
    """Call this while holding `process_lock`. Returns whether this is a change of policy."""
    is_first = transaction.row("SELECT 1 FROM deployments LIMIT 1") is None
    unregister(transaction, process)
    transaction.run("INSERT INTO processes VALUES (?, ?)", (process, deployment.id))
    changed = transaction.run(
        "INSERT INTO deployments VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET policy = excluded.policy WHERE deployments.policy != excluded.policy",
        (deployment.id, json.dumps(asdict(deployment)), policy),
    )
    return changed > 0 and not is_first


def unregister(transaction: Transaction, process: str) -> None:
    transaction.run("DELETE FROM processes WHERE id = ?", (process,))


def stored(transaction: Transaction, deployment_id: str) -> Deployment:
    rows = transaction.rows("SELECT description FROM deployments WHERE id = ?", (deployment_id,))
    found = json.loads(rows[0][0])
    return Deployment(
        found["policy"], tuple(found["folders"]), tuple(found["wrapped"]), found["addresses"]
    )


def processes_of(transaction: Transaction, deployment_id: str) -> list[str]:
    rows = transaction.rows("SELECT id FROM processes WHERE deployment = ?", (deployment_id,))
    return [process for (process,) in rows]


def missing_worker(database: Database, deployment_id: str) -> str | None:
    """The command that would carry out a deployment's actions, if no process of it is running."""
    processes = database.read(lambda transaction: processes_of(transaction, deployment_id))
    if any(is_alive(Locks(database), process) for process in processes):
        return None
    return database.read(lambda transaction: stored(transaction, deployment_id)).worker_command()


def is_alive(locks: Locks, process: str) -> bool:
    """Blocks briefly. A process that was killed has left its row, but not its lock."""
    taken = locks.try_acquire_now(process_lock(process))
    if taken is not None:
        locks.release_now(taken)
    return taken is None
