"""The baselines that a process holds, and how it shares them through the database."""

import logging
import os
import threading

from portvakt.anomalies.alerts import storable
from portvakt.anomalies.baseline import Baseline
from portvakt.store.database import Transaction

MAX_BASELINES = 2000
_WRITER_KEEP_SECONDS = 7 * 86400

Key = tuple[str, str]
"""An agent and a tool. An empty tool stands for the agent as a whole."""

_log = logging.getLogger(__name__)


class Memory:
    """Hold `lock` to use a baseline. `load` and `flush` take it themselves, and never over I/O."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._known: dict[Key, Baseline] = {}
        self._learnt: dict[Key, Baseline] = {}
        self._written: dict[Key, Baseline] = {}
        """The last batch, until we have seen that its transaction committed."""
        self._writer = os.urandom(8).hex()
        self._batch = 0
        self._revision = 0

    @property
    def dirty(self) -> bool:
        return bool(self._learnt or self._written)

    def open(self, agent: str, tool: str) -> tuple[Baseline, Baseline]:
        """All that is known, and the part of it that is not stored yet. A lesson goes in both."""
        key = (agent, tool)
        try:
            return self._known[key], self._learnt[key]
        except KeyError:
            key = (storable(agent), storable(tool))
        if key not in self._known:
            self._make_room()
            self._known[key] = Baseline()
        return self._known[key], self._learnt.setdefault(key, Baseline())

    def load(self, tx: Transaction) -> None:
        """Take in the rows that have changed."""
        rows = tx.rows(
            "SELECT agent, tool, revision, state FROM baselines WHERE revision > ?",
            (self._revision,),
        )
        self._revision = max((row[2] for row in rows), default=self._revision)
        self._adopt({(agent, tool): _parse(state) for agent, tool, _, state in rows})

    def flush(self, tx: Transaction) -> None:
        last = tx.row("SELECT batch FROM baseline_writers WHERE writer = ?", (self._writer,))
        with self.lock:
            if last != (self._batch,):
                for key, rolled_back in self._written.items():
                    if key in self._known:
                        self._learnt.setdefault(key, Baseline()).add(rolled_back)
            self._written = {}
        # Before our own writes, so that a revision that is rolled back never counts as seen.
        self.load(tx)
        with self.lock:
            self._written, self._learnt = self._learnt, {}
            self._batch += 1
        if self._written:
            self._write(tx)

    def _write(self, tx: Transaction) -> None:
        merged, grown = {}, False
        for key, learnt in self._written.items():
            row = tx.row("SELECT state FROM baselines WHERE agent = ? AND tool = ?", key)
            grown |= row is None
            merged[key] = _parse(row[0]) if row else Baseline()
            merged[key].add(learnt)
            merged[key].fade()
        revision = self._revision + 1
        tx.run_many(
            "INSERT INTO baselines VALUES (?, ?, ?, ?, ?) ON CONFLICT (agent, tool) DO UPDATE "
            "SET calls = excluded.calls, revision = excluded.revision, state = excluded.state",
            [(*key, each.calls, revision, each.dump()) for key, each in merged.items()],
        )
        if grown:
            # This batch stays, so the highest revision never falls.
            tx.run(
                "DELETE FROM baselines WHERE revision < ? AND (agent, tool) NOT IN (SELECT agent, "
                "tool FROM baselines ORDER BY calls DESC, revision DESC LIMIT ?)",
                (revision, MAX_BASELINES),
            )
        tx.run(
            "DELETE FROM baseline_writers WHERE writer = ? OR written < ?",
            (self._writer, tx.now - _WRITER_KEEP_SECONDS),
        )
        tx.run("INSERT INTO baseline_writers VALUES (?, ?, ?)", (self._writer, self._batch, tx.now))
        self._adopt(merged)

    def _adopt(self, stored: dict[Key, Baseline]) -> None:
        for key, baseline in stored.items():
            with self.lock:
                if key in self._learnt:
                    baseline.add(self._learnt[key])
                if key not in self._known:
                    self._make_room()
                self._known[key] = baseline

    def _make_room(self) -> None:
        """The least used go first, so that made-up names cannot push out real history."""
        if len(self._known) >= MAX_BASELINES:
            by_use = sorted(self._known, key=lambda key: self._known[key].calls)
            for key in by_use[: MAX_BASELINES // 10]:
                del self._known[key]
                self._learnt.pop(key, None)


def _parse(state: str) -> Baseline:
    try:
        return Baseline.parse(state)
    except (ValueError, RecursionError) as error:
        _log.error("A stored baseline is damaged, and will be learnt again: %s.", error)
        return Baseline()
