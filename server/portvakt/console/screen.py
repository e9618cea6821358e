"""The person's screen: whether there is one, and what the processes of a home know about it."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from portvakt.home import Home
from portvakt.store import file_locks

CONNECTED_SECONDS = 4
"""An open page reports every second."""
QUIET_SECONDS = 60
"""After a tab or a notification, no other comes for this long."""
SETTING, FIND_DESKTOP = "PORTVAKT_CONSOLE", "desktop"
_DESKTOP_VARIABLES = (
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS"),
    *("XDG_RUNTIME_DIR", "XDG_CURRENT_DESKTOP", "XDG_DATA_DIRS"),
)


class Mark(StrEnum):
    HELD = "held"
    """A server wants a held call shown."""
    ASKED = "asked"
    """An agent asked for the console."""
    OPENED = "opened"
    SEEN = "seen"
    """A page was connected."""
    NOTIFIED = "notified"


class Screen:
    """Each mark is an empty file, whose time says when that last happened."""

    def __init__(self, home: Home) -> None:
        self.folder = home.folder("console")

    def mark(self, mark: Mark) -> None:
        (self.folder / mark).touch(0o600)

    def when(self, mark: Mark) -> float:
        with suppress(FileNotFoundError):
            then = (self.folder / mark).stat().st_mtime
            # A clock that was set back must not keep everything quiet until it has caught up.
            if then < time.time() + 1:
                return then
        return 0

    def age(self, mark: Mark) -> float:
        return time.time() - self.when(mark)

    @property
    def has_page(self) -> bool:
        return self.age(Mark.SEEN) < CONNECTED_SECONDS

    @property
    def just_opened(self) -> bool:
        return self.age(Mark.OPENED) < QUIET_SECONDS

    def is_unanswered(self, wish: Mark) -> bool:
        """Whether no page has shown itself since this wish, and none was on its way."""
        wished, seen, opened = self.when(wish), self.when(Mark.SEEN), self.when(Mark.OPENED)
        on_its_way = opened + (QUIET_SECONDS if seen < opened else 0)
        return wished > max(seen, on_its_way)

    def claim(self) -> bool:
        """Become the one console that opens pages for this home."""
        return file_locks.try_lock(self.folder / "lock", 0)

    def release(self) -> None:
        file_locks.unlock(self.folder / "lock", 0)

    def notify(self, environment: Mapping[str, str]) -> None:
        if self.age(Mark.NOTIFIED) < QUIET_SECONDS:
            return
        self.mark(Mark.NOTIFIED)
        program, *arguments = notification(sys.platform)
        if found := shutil.which(program, path=environment.get("PATH")):
            detach([found, *arguments], environment, self.folder.parent)


def obstacle(environment: Mapping[str, str], platform: str = sys.platform) -> str | None:
    """Why nothing may be opened on a screen here, if there is a reason."""
    if _setting(environment) in ("off", "0", "false", "no"):
        return f"{SETTING} is off"
    if environment.get("BROWSER"):
        return None
    if any(environment.get(name) for name in ("CI", "SSH_CONNECTION", "SSH_TTY")):
        return "this server runs in CI or over SSH"
    shown = has_display(environment) or platform in ("darwin", "win32")
    return None if shown else "this server sees no desktop"


def _setting(environment: Mapping[str, str]) -> str:
    return environment.get(SETTING, "").strip().lower()


def has_display(environment: Mapping[str, str]) -> bool:
    return bool(environment.get("DISPLAY") or environment.get("WAYLAND_DISPLAY"))


def seeks_desktop(environment: Mapping[str, str]) -> bool:
    return _setting(environment) == FIND_DESKTOP and not has_display(environment)


def with_desktop(environment: Mapping[str, str]) -> Mapping[str, str]:
    """Put back what a Linux host dropped. It changes at each login, so systemd is asked for it."""
    if sys.platform == "linux" and seeks_desktop(environment):
        with suppress(OSError, subprocess.SubprocessError):
            listed = subprocess.check_output(
                ["systemctl", "--user", "show-environment"],
                env={"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **environment},
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=5,
            )
            pairs = (line.partition("=")[::2] for line in os.fsdecode(listed).splitlines())
            # It writes an unusual value in the shell's $'...' quotes.
            found = {name: it for name, it in pairs if name in _DESKTOP_VARIABLES and it[:1] != "$"}
            return {**found, **environment}
    return environment


def notification(platform: str) -> list[str]:
    """The words are fixed, so nothing that an agent wrote can reach a script or a lock screen."""
    title, text = "Portvakt", "Your assistant needs you. Look at the Portvakt tab in your browser."
    if platform == "darwin":
        return ["osascript", "-e", f'display notification "{text}" with title "{title}"']
    if platform == "win32":
        script = (
            "Add-Type -AssemblyName System.Windows.Forms, System.Drawing;"
            "$n = New-Object Windows.Forms.NotifyIcon;"
            "$n.Icon = [Drawing.SystemIcons]::Information; $n.Visible = $true;"
            f"$n.ShowBalloonTip(8000, '{title}', '{text}', 'Info'); Start-Sleep 9; $n.Dispose()"
        )
        return ["powershell", "-NoProfile", "-NonInteractive", "-Command", script]
    return ["notify-send", f"--app-name={title}", title, text]


def detach(command: Sequence[str], environment: Mapping[str, str], folder: Path) -> None:
    """Start a program that shares neither the host's pipes nor our fate."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
        cwd=folder,
        start_new_session=True,
        creationflags=flags,
    )
    threading.Thread(target=process.wait, daemon=True).start()
