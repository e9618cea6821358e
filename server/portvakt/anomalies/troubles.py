"""Sessions' recent refusals, bursts and spikes.

They are stored, so that neither a restart nor another replica gives a session a clean slate.
Merging the same facts twice changes nothing, so a rolled-back write is simply made again.
"""

import hashlib
import json
import math
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

from portvakt.anomalies.recent import MAX_ENTRIES, put
from portvakt.store.database import Transaction

CALM_SECONDS = 300
"""A burst or spike lasts until the session has been calm for this long."""
_REFUSALS_KEPT = 100
_COMMIT_SECONDS = 5
"""How long after its `written` time a row may first be seen."""
_MAX_STATE = 8192


@dataclass(slots=True)
class Trouble:
    refusals: list[float] = field(default_factory=list)
    """Times, in order and all different."""
    latest: dict[str, float] = field(default_factory=dict)
    """Signal: when its condition last held."""

    def refuse(self, now: float) -> None:
        if self.refusals and now <= self.refusals[-1]:
            now = math.nextafter(self.refusals[-1], math.inf)
        self.refusals = [*self.refusals, now][-_REFUSALS_KEPT:]

    def lasts(self, signal: str, now: float) -> bool:
        return now < self.latest.get(signal, -math.inf) + CALM_SECONDS

    def add(self, other: "Trouble") -> None:
        self.refusals = sorted({*self.refusals, *other.refusals})[-_REFUSALS_KEPT:]
        for signal, time in other.latest.items():
            self.latest[signal] = max(time, self.latest.get(signal, time))

    def dump(self) -> str:
        return json.dumps([1, self.refusals, self.latest], sort_keys=True)

    @classmethod
    def parse(cls, state: str) -> "Trouble":
        """A damaged row counts as empty: it would have lapsed within minutes."""
        with suppress(ValueError, TypeError, RecursionError):
            match json.loads(state[:_MAX_STATE]):
                case [1, list(refusals), dict(latest)]:
                    times = {signal: float(time) for signal, time in latest.items()}
                    return cls(sorted(map(float, refusals)), times)
        return cls()


class Troubles:
    """Hold the lock to use a trouble. `load` and `flush` take it themselves."""

    def __init__(self, lock: threading.Lock) -> None:
        self._lock = lock
        self._known: OrderedDict[str, Trouble] = OrderedDict()
        self._unsaved: OrderedDict[str, Trouble] = OrderedDict()
        self._loaded = -math.inf

    @property
    def dirty(self) -> bool:
        return bool(self._unsaved)

    def find(self, agent: str, session: str) -> Trouble | None:
        return self._known.get(_key(agent, session)) if self._known else None

    def change(self, agent: str, session: str) -> Trouble:
        key = _key(agent, session)
        trouble = self._known.get(key) or Trouble()
        put(self._known, key, trouble)
        put(self._unsaved, key, trouble)
        return trouble

    def load(self, tx: Transaction) -> None:
        rows = tx.rows(
            "SELECT session, state FROM session_troubles WHERE written > ? "
            "ORDER BY written DESC LIMIT ?",
            (max(self._loaded - _COMMIT_SECONDS, tx.now - CALM_SECONDS), MAX_ENTRIES),
        )
        self._loaded = tx.now
        for key, state in reversed(rows):
            stored = Trouble.parse(state)
            with self._lock:
                trouble = self._known.get(key) or Trouble()
                trouble.add(stored)
                put(self._known, key, trouble)

    def flush(self, tx: Transaction) -> None:
        self.load(tx)
        with self._lock:
            unsaved = list(self._unsaved.items())
        if unsaved:
            tx.run("DELETE FROM session_troubles WHERE written < ?", (tx.now - CALM_SECONDS,))
        for key, trouble in unsaved:
            row = tx.row("SELECT state FROM session_troubles WHERE session = ?", (key,))
            stored = Trouble.parse(row[0]) if row else Trouble()
            with self._lock:
                trouble.add(stored)
                if trouble == stored:
                    self._unsaved.pop(key, None)
                    continue
                state = trouble.dump()
            tx.run(
                "INSERT INTO session_troubles VALUES (?, ?, ?) ON CONFLICT (session) "
                "DO UPDATE SET written = excluded.written, state = excluded.state",
                (key, tx.now, state),
            )


def _key(agent: str, session: str) -> str:
    names = f"{len(agent)} {agent}{session}".encode(errors="surrogatepass")
    return hashlib.blake2s(names, digest_size=16).hexdigest()
