"""The text of PDF, Word and Excel files, read in a process of its own so that it can be stopped."""

import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from portvakt_policies.errors import FailedError
from portvakt_tools.files import disk
from portvakt_tools.files.places import Place

if TYPE_CHECKING:
    from subprocess import Popen

_REMEMBERED_CHARACTERS = 8_000_000
_remembered: dict[str, str] = {}
"""By content, so that each page of a document, and each search, need not read it again."""
_remembering = threading.Lock()
_running = threading.BoundedSemaphore(4)


class UnreadableError(FailedError):
    def __init__(self, place: Place, why: str) -> None:
        super().__init__(f"{place} {why}. Ask the user for a text export of the part you need.")
        self.why = why


class DocumentReader:
    """Starts its process for the first document, and keeps it for the rest of the call."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._process: Popen[bytes] | None = None

    def __enter__(self) -> "DocumentReader":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process is not None:
            with suppress(OSError), self._process as process:
                process.kill()
            self._process = None

    def text(self, place: Place, data: bytes) -> str:
        key = disk.content_key(data)
        if (text := _remembered.get(key)) is None:
            with _running:
                text = self._extract(place, data)
            with _remembering:
                _remembered[key] = text
                while sum(map(len, _remembered.values())) > _REMEMBERED_CHARACTERS:
                    del _remembered[next(iter(_remembered))]
        return text

    def _extract(self, place: Place, data: bytes) -> str:
        from subprocess import DEVNULL, PIPE, Popen

        if self._process is None:
            script = os.path.join(os.path.dirname(__file__), "extract.py")
            needed = ("PATH", "PYTHONPATH", "PYTHONHOME", "SYSTEMROOT", "HOME", "APPDATA")
            self._process = Popen(
                [sys.executable, "-P", script],
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                env={name: os.environ[name] for name in needed if name in os.environ},
            )
        process = self._process
        stopper = threading.Timer(self.seconds, process.kill)
        stopper.daemon = True
        stopper.start()
        try:
            if process.stdin is None or process.stdout is None:
                raise BrokenPipeError
            process.stdin.write(b"%d %d\n" % (len(data), self.seconds + 2))
            process.stdin.write(data)
            process.stdin.flush()
            verdict, length = process.stdout.readline(100).split()
            answer = process.stdout.read(int(length))
            if len(answer) < int(length):
                raise BrokenPipeError
        except (OSError, ValueError):
            self.__exit__()
            why = f"could not be read within {self.seconds:.3g} seconds and the memory limit"
            raise UnreadableError(place, why) from None
        finally:
            stopper.cancel()
        if verdict != b"text":
            raise UnreadableError(place, answer.decode())
        return answer.decode()
