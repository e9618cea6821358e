"""Forecasts on disk, shared by processes. Anything unreadable counts as absent."""

import asyncio
import hashlib
import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar

from portvakt_tools.weather.forecast import Forecast, Record

MOST_FILES = 256
_MOST_BYTES = 512 * 1024


class Entry(Record):
    version: Literal[1] = 1
    forecast: Forecast
    fetched: float
    expires: float
    last_modified: str
    deprecated: bool


class Pause(Record):
    """The service has asked us to stop for a while."""

    version: Literal[1] = 1
    until: float


RecordT = TypeVar("RecordT", bound=Record)


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, url: str, kind: type[RecordT]) -> RecordT | None:
        try:
            with self._path(url).open("rb") as file:
                return kind.model_validate_json(file.read(_MOST_BYTES))
        except (OSError, ValueError):
            return None

    def write(self, url: str, record: Record) -> None:
        descriptor, temporary = tempfile.mkstemp(dir=self._folder)
        with open(descriptor, "wb") as file:
            file.write(record.model_dump_json().encode())
        os.replace(temporary, self._path(url))
        with suppress(FileNotFoundError):  # Another process is tidying too.
            for old in sorted(self._folder.iterdir(), key=os.path.getmtime)[:-MOST_FILES]:
                old.unlink()

    @asynccontextmanager
    async def turn(self, url: str, seconds: float) -> AsyncIterator[None]:
        """Wait while another process fetches this. A killed one's turn lapses after `seconds`."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lease = self._path(url).with_suffix(".lease")
        while True:
            with suppress(FileExistsError):
                lease.touch(exist_ok=False)
                break
            with suppress(FileNotFoundError):
                if abs(time.time() - lease.stat().st_mtime) > seconds:
                    lease.unlink()
            await asyncio.sleep(0.02)
        try:
            yield
        finally:
            lease.unlink(missing_ok=True)

    def _path(self, url: str) -> Path:
        return self._folder / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.json"
