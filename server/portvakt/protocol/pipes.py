"""Standard input and output as bytes on the event loop.

Where the system can poll a pipe we do, since each hop to a thread costs more than a small read.
"""

import asyncio
import os
import stat
import sys
import threading
from collections.abc import Callable

_CHUNK = 1 << 18


def claim_standard_streams() -> tuple[int, int]:
    """Take stdin and stdout for the protocol, so that a stray print or child cannot touch them."""
    incoming, outgoing = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout.flush()
    if sys.platform == "win32":
        import msvcrt

        for descriptor in (incoming, outgoing):
            msvcrt.setmode(descriptor, os.O_BINARY)
    return incoming, outgoing


def can_poll(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


class Input:
    """Hands each chunk to `take`, and an empty one at the end."""

    def __init__(self, descriptor: int, take: Callable[[bytes], None]) -> None:
        self._descriptor, self._take = descriptor, take
        self._loop = asyncio.get_running_loop()
        self._polls = can_poll(descriptor)
        self._wanted = threading.Event()
        if not self._polls:
            threading.Thread(target=self._read_in_thread, daemon=True).start()
        self.resume()

    def resume(self) -> None:
        if not self._wanted.is_set():
            self._wanted.set()
            if self._polls:
                self._loop.add_reader(self._descriptor, self._read_now)

    def pause(self) -> None:
        if self._wanted.is_set():
            self._wanted.clear()
            if self._polls:
                self._loop.remove_reader(self._descriptor)

    def _read(self) -> bytes:
        try:
            return os.read(self._descriptor, _CHUNK)
        except (ConnectionError, PermissionError):
            return b""

    def _read_now(self) -> None:
        try:
            chunk = self._read()
        except BlockingIOError:
            return
        self._take(chunk)

    def _read_in_thread(self) -> None:
        async def hand_over(chunk: bytes) -> None:
            self._take(chunk)

        chunk = b"start"
        while chunk and self._wanted.wait():
            chunk = self._read()
            if self._loop.is_closed():
                return
            asyncio.run_coroutine_threadsafe(hand_over(chunk), self._loop).result()


class Output:
    """Writes whole frames in order. A reader that has stopped holds up only the senders."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._polls = can_poll(descriptor)
        self._backlog: asyncio.Task[None] | None = None
        if self._polls and sys.platform != "win32":
            os.set_blocking(descriptor, False)

    async def write(self, frame: bytes) -> None:
        rest = memoryview(frame)
        if self._polls and (self._backlog is None or self._backlog.done()):
            rest = self._write_some(rest)
            if not rest:
                return
        # In a task of its own, since half a frame would ruin the next.
        self._backlog = asyncio.create_task(self._write_after(self._backlog, rest))
        await asyncio.shield(self._backlog)

    def _write_some(self, data: memoryview) -> memoryview:
        try:
            return data[os.write(self._descriptor, data) :]
        except BlockingIOError:
            return data
        except OSError:
            return data[:0]  # The host is gone, and the end of input will stop us.

    async def _write_after(self, earlier: "asyncio.Task[None] | None", rest: memoryview) -> None:
        if earlier is not None:
            await earlier
        loop = asyncio.get_running_loop()
        if not self._polls:
            while rest:
                rest = await loop.run_in_executor(None, self._write_some, rest)
            return
        room = asyncio.Event()
        loop.add_writer(self._descriptor, room.set)
        try:
            while rest := self._write_some(rest):
                await room.wait()
                room.clear()
        finally:
            loop.remove_writer(self._descriptor)
