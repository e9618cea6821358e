"""An upstream in a child process, which leaves no process behind."""

import asyncio
import importlib
import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from portvakt.protocol import frames
from portvakt.protocol.frames import BadFrame
from portvakt.protocol.pipes import Input, Output
from portvakt.protocol.upstream.transport import Receiver
from portvakt.wrapping import Target
from portvakt_policies.errors import SetupError, UnknownOutcomeError
from portvakt_policies.vocabulary import Json

logger = logging.getLogger(__name__)

_GRACE_SECONDS = 0.8
_MAX_COMPLAINTS = 5
# Hosts kill us without notice. That closes this shell's input, and it ends the child's group.
_UNDERTAKER = 'read _; kill -TERM "-$0" && sleep 1 && kill -KILL "-$0"'


class Child:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._splitter = frames.Splitter()
        self._process: subprocess.Popen[bytes] | None = None
        self._undertaker: Any = None
        self._complaints = 0

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver
        program = self._target.program()
        try:
            process = self._process = subprocess.Popen(
                program,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=self._target.environment,
                cwd=self._target.folder,
                start_new_session=True,
            )
        except OSError as error:
            where = f"{program[0]} in {self._target.folder}"
            raise SetupError(f"Cannot start {where}: {error.strerror}.") from None
        assert process.stdin is not None and process.stdout is not None
        self._pipes = (process.stdin, process.stdout)
        self._output = Output(process.stdin.fileno())
        self._input = Input(process.stdout.fileno(), self._take)
        self._watching = asyncio.create_task(self._watch(process))
        self._undertaker = _tie_to_our_life(process.pid)

    async def _watch(self, process: "subprocess.Popen[bytes]") -> None:
        """A grandchild can keep the pipe open after the child has died."""
        while process.poll() is None:
            await asyncio.sleep(0.25)
        await asyncio.sleep(0.1)  # Its last words may still be in the pipe.
        self._receiver.end(f"It stopped, with exit code {process.returncode}.")

    def _take(self, chunk: bytes) -> None:
        for line in self._splitter.feed(chunk):
            if isinstance(line, BadFrame):
                why = f"Its reply is over {frames.MAX_FRAME_BYTES >> 20} MiB. Ask for less."
                self._receiver.fail(line.id, UnknownOutcomeError(why))
            elif isinstance(frame := _parse(line), dict):
                self._receiver.receive(frame)
            elif frame.id is not None:
                self._receiver.fail(frame.id, UnknownOutcomeError("Its reply cannot be read."))
            elif self._complaints < _MAX_COMPLAINTS:
                self._complaints += 1
                logger.warning("%s wrote a line that is not MCP; it is ignored.", self._target.name)
        if not chunk:
            self._input.pause()
            self._receiver.end("It stopped. The server's log may say why.")

    async def send(self, frame: Json, headers: Mapping[str, str]) -> None:
        if self._process is not None:
            await self._output.write(frames.encode(frame))

    async def close(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        self._watching.cancel()
        try:
            async with asyncio.timeout(0.2):
                await self._output.write(b"")  # Frames on their way, such as a cancellation.
            self._pipes[0].close()
        except TimeoutError:
            pass  # It is not reading, and the pipe must outlive our writer.
        await asyncio.to_thread(self._bury, process)
        if not self._pipes[0].closed:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._output.write(b"")
                self._pipes[0].close()
        self._input.pause()
        self._pipes[1].close()

    def _bury(self, process: "subprocess.Popen[bytes]") -> None:
        family = _descendants(process.pid) if process.returncode is None else []
        for signal_name in ("SIGTERM", "SIGKILL"):
            deadline = time.monotonic() + _GRACE_SECONDS
            while process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.01)
            _signal(process, family, signal_name)
            time.sleep(0.05 if family else 0)
        process.wait()
        if sys.platform == "win32":
            self._undertaker = None
        elif self._undertaker is not None:
            self._undertaker.kill()
            self._undertaker.communicate()


def _parse(line: bytes) -> Json | BadFrame:
    frame = frames.parse(line)
    if isinstance(frame, BadFrame) and frame.code == frames.PARSE_ERROR:
        # Bytes that are not UTF-8, or half an emoji from a string that was cut short.
        with suppress(ValueError, RecursionError):
            lenient = json.loads(line.decode(errors="replace"), strict=False)
            return frames.parse(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
    return frame


def _descendants(pid: int) -> list[Any]:
    """With those that have left the child's group, as a browser does."""
    import psutil

    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def _signal(process: "subprocess.Popen[bytes]", family: list[Any], name: str) -> None:
    import signal

    import psutil

    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, getattr(signal, name))
    for member in (process, *family):
        with suppress(OSError, psutil.Error):
            if name == "SIGKILL":
                member.kill()
            elif member is not process or sys.platform == "win32":
                member.terminate()


def _tie_to_our_life(pid: int) -> Any:
    if sys.platform == "win32":
        jobs, api = importlib.import_module("win32job"), importlib.import_module("win32api")
        job, kind = jobs.CreateJobObject(None, ""), jobs.JobObjectExtendedLimitInformation
        limits = jobs.QueryInformationJobObject(job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] |= jobs.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        jobs.SetInformationJobObject(job, kind, limits)
        set_quota_and_terminate = 0x0101
        with suppress(api.error):  # It has ended already.
            jobs.AssignProcessToJobObject(job, api.OpenProcess(set_quota_and_terminate, False, pid))
        return job
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", _UNDERTAKER, str(pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
    except OSError:
        return None  # An image with no shell is a container, whose processes end with it.
