"""Whether the log verifies, worked out in another process so that no page or call waits for it."""

import os
import subprocess
import threading
import time
from typing import NamedTuple

from portvakt.harness import PORTVAKT
from portvakt.state import State

_REST_FACTOR = 60
"""Unasked, a check is repeated only after this many times as long as it took."""


class Verdict(NamedTuple):
    sound: bool
    lines: list[str]
    started: float
    seconds: float


class Verifier:
    def __init__(self, state: State) -> None:
        inherited = {name: it for name, it in os.environ.items() if "PORTVAKT_" not in name}
        home = {"PORTVAKT_HOME": str(state.home.root)}
        self._environment = inherited | dict(state.environment) | home
        self._busy = threading.Lock()
        self.verdict: Verdict | None = None

    @property
    def running(self) -> bool:
        return self._busy.locked()

    def start(self) -> None:
        if self._busy.acquire(blocking=False):
            threading.Thread(target=self._verify, daemon=True).start()

    def keep_fresh(self) -> None:
        last = self.verdict
        if last is None or time.time() - last.started > _REST_FACTOR * last.seconds:
            self.start()

    def _verify(self) -> None:
        started = time.time()
        try:
            done = subprocess.run(
                [*PORTVAKT, "audit", "verify"],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            sound = done.returncode == 0
            said = done.stdout if sound else done.stderr.removeprefix("Error: ")
            self.verdict = Verdict(sound, said.splitlines()[-5:], started, time.time() - started)
        except OSError as error:
            self.verdict = Verdict(False, [f"The check could not start: {error}"], started, 1)
        finally:
            self._busy.release()
