"""Getting the console onto the screen. The browser and notify-send are scripts that take notes."""

import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

import httpx2
import pytest

from portvakt.console.screen import QUIET_SECONDS, Mark, Screen, obstacle
from portvakt.harness import Connection
from portvakt.home import Home
from tests.console.support import root_of
from tests.support.server import cli, eventually, start

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")


class Desktop:
    def __init__(self, folder):
        self.folder, self.screen = folder, Screen(Home.find())
        folder.mkdir()
        for name in ("browser", "notify-send"):
            (folder / name).write_text(f'#!/bin/sh\necho "$@" >> "{folder}/{name}.notes"\n')
            (folder / name).chmod(0o755)
            (folder / f"{name}.notes").touch()
        self.environment = {
            "PORTVAKT_CONSOLE": "",
            "BROWSER": str(folder / "browser"),
            "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        }

    def tabs(self):
        return (self.folder / "browser.notes").read_text().splitlines()

    def notifications(self):
        return (self.folder / "notify-send.notes").read_text().splitlines()

    def let_pass(self, seconds):
        for mark in Mark:
            if then := self.screen.when(mark):
                os.utime(self.screen.folder / mark, (then - seconds, then - seconds))


@pytest.fixture
def desktop(isolated, tmp_path):
    desktop = Desktop(tmp_path / "desktop")
    yield desktop
    # A console leaves when its folder does.
    shutil.rmtree(desktop.screen.folder)
    for link in desktop.tabs():
        eventually(lambda link=link: is_gone(link))


def is_gone(link):
    try:
        httpx2.get(root_of(link), trust_env=False)
    except httpx2.TransportError:
        return True
    return False


def hold(server, folder, name):
    (folder / name).touch()
    assert server.call("delete_file", path=str(folder / name)).outcome == "pending"


def test_many_held_calls_of_many_servers_open_one_page(desktop, folder):
    with (
        start(folder, env=desktop.environment) as one,
        start(folder, env=desktop.environment) as other,
    ):
        for number in range(6):
            hold((one, other)[number % 2], folder, f"{number}.txt")
        (link,) = eventually(desktop.tabs)
        hold(one, folder, "while-it-opens.txt")
        time.sleep(0.6)
        assert desktop.tabs() == [link]

        with httpx2.Client(trust_env=False, follow_redirects=True) as page:
            assert "5.txt" in page.get(link).text
            desktop.let_pass(QUIET_SECONDS)
            page.get(f"{root_of(link)}/pulse")
            hold(one, folder, "$(while connected).txt")
            (notification,) = eventually(desktop.notifications)
            assert "connected" not in notification
            hold(other, folder, "also-while-connected.txt")
            time.sleep(0.3)
            page.get(f"{root_of(link)}/pulse")
        desktop.let_pass(QUIET_SECONDS)
        time.sleep(0.6)
        assert (desktop.tabs(), desktop.notifications()) == ([link], [notification])

        hold(other, folder, "after-it-closed.txt")
        (again,) = eventually(lambda: desktop.tabs()[1:])
    assert again != link and root_of(again) == root_of(link)
    assert not is_gone(link), "it has to outlive the servers"
    desktop.let_pass(3600)
    eventually(lambda: is_gone(link))


def test_the_agent_can_open_it_but_not_see_it_or_keep_doing_so(desktop, capfd):
    with start(env=desktop.environment) as server:
        opened = server.call("open_console")
        assert opened.outcome == "done", opened.text
        (link,) = eventually(desktop.tabs)
        again = server.call("open_console")
    assert again.outcome == "denied" and desktop.tabs() == [link]
    files = [it for it in Path(os.environ["PORTVAKT_HOME"]).rglob("*") if it.is_file()]
    kept = b"".join(file.read_bytes() for file in files).decode("latin-1")
    assert link.partition("=")[2] not in f"{opened.raw}{again.raw}{capfd.readouterr()}{kept}"
    assert httpx2.get(link, trust_env=False).status_code == 303


@pytest.mark.parametrize(
    ("policy", "environment"),
    [
        ("[console]\nopen_when_held = false", {}),
        ("[rules.others-decide]\nin_host = false", {}),
        ('[rules.others-decide]\napprovers = ["group:finance"]', {}),
        ("", {"PORTVAKT_CONSOLE": "off"}),
    ],
)
def test_nothing_opens_when_it_is_off_or_others_decide(desktop, folder, policy, environment):
    file = folder.with_name("policy.toml")
    file.write_text(f'extends = "desktop"\n{policy}')
    with start(folder, "--policy", file, env=desktop.environment | environment) as server:
        hold(server, folder, "a.txt")
        time.sleep(0.2)
    assert list(desktop.screen.folder.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hosts hide the display")
def test_an_installed_entry_finds_the_present_display(desktop, folder, tmp_path):
    """`systemctl` is a stand-in that prints what systemctl(1) says show-environment does."""
    for name, script in {
        "systemctl": f'[ "$*" = "--user show-environment" ] && /bin/cat "{tmp_path}/session"',
        "xdg-open": f'export -p > "{tmp_path}/seen"; echo "$@" >> "{desktop.folder}/browser.notes"',
    }.items():
        (desktop.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (desktop.folder / name).chmod(0o755)
    at_a_screen = dict.fromkeys(("PORTVAKT_CONSOLE", "CI", "SSH_CONNECTION", "SSH_TTY"), "")
    config = tmp_path / "mcp.json"
    cli("install", "cursor", folder, "--config", config, env=at_a_screen | {"DISPLAY": ":1"})
    entry = json.loads(config.read_text())["mcpServers"]["portvakt"]
    bare = entry["env"] | {"PATH": str(desktop.folder), "PORTVAKT_APPROVAL_WAIT": "0"}
    with Connection([entry["command"], *entry["args"]], bare) as server:
        server.initialize()
        assert "sees no desktop" in server.call("open_console").text
        (tmp_path / "session").write_text("DISPLAY=:2\nAPI_KEY=theirs\n")
        hold(server, folder, "a.txt")
        eventually(desktop.tabs)
    seen = (tmp_path / "seen").read_text()
    assert re.search("DISPLAY=.?:2", seen) and "API_KEY" not in seen


def test_with_no_desktop_the_agent_is_told_what_to_say(desktop):
    with start(env={"PORTVAKT_CONSOLE": "", "BROWSER": "", "CI": "true"}) as server:
        reply = server.call("open_console")
    assert reply.outcome == "failed" and "`portvakt console`" in reply.text


@pytest.mark.parametrize(
    ("platform", "environment", "opens"),
    [
        ("linux", {}, False),
        ("linux", {"DISPLAY": ":0"}, True),
        ("linux", {"WAYLAND_DISPLAY": "wayland-0"}, True),
        ("linux", {"DISPLAY": "localhost:10", "SSH_CONNECTION": "yes"}, False),
        ("linux", {"SSH_CONNECTION": "yes", "BROWSER": "forward"}, True),
        ("linux", {"BROWSER": "firefox", "PORTVAKT_CONSOLE": "OFF"}, False),
        ("darwin", {}, True),
        ("darwin", {"SSH_TTY": "/dev/ttys001"}, False),
        ("win32", {}, True),
        ("win32", {"CI": "true"}, False),
    ],
)
def test_what_counts_as_a_desktop(platform, environment, opens):
    assert (obstacle(environment, platform) is None) == opens
