"""What a child is given, and that nothing of it is left."""

import shlex
import sys

import psutil
import pytest

from tests.support.server import cli, eventually
from tests.support.upstreams import Scripted, echoed, mount, policy, tool, wrap

TOOLS = [tool("env", do="environment"), tool("spawn", {"detached": {}}, do="spawn")]
ENV = {"API_TOKEN": "theirs", "CANARY": "unlisted", "HOOK_KEY": "whsec_" + "A" * 32}
HOOK = '[webhook]\nurl = "http://127.0.0.1:9/"\nsecret_variable = "HOOK_KEY"\n'
posix = pytest.mark.skipif(sys.platform == "win32", reason="It uses POSIX signals or scripts.")


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_hosts_env_block_reaches_the_child_and_our_secrets_do_not(tmp_path):
    upstream = Scripted(tmp_path / "up", *TOOLS)
    with wrap(upstream, "--policy", policy(tmp_path, HOOK), env=ENV) as host:
        names = echoed(host.call("env"))
    assert {"PATH", "API_TOKEN"} <= {*names}
    assert not [name for name in names if name.startswith(("PORTVAKT", "HOOK"))]


def test_once_variables_are_declared_the_child_gets_no_others(tmp_path):
    upstream = Scripted(tmp_path / "up", *TOOLS)
    with wrap(upstream, "--env", "API_TOKEN", env=ENV) as host:
        wrapped = echoed(host.call("env"))
    table = upstream.table("up") + 'env = ["API_TOKEN"]\nset_env = { MODE = "quiet" }'
    with mount(tmp_path, table, env=ENV) as host:
        mounted = echoed(host.call("up__env"))
    assert {"PATH", "API_TOKEN"} <= {*wrapped} and "CANARY" not in wrapped
    assert {*mounted} == {*wrapped, "MODE"}


@posix
@pytest.mark.parametrize("ending", ["input closed", "killed"])
def test_no_descendant_is_left(tmp_path, ending):
    with wrap(Scripted(tmp_path / "up", *TOOLS, stubborn=True)) as host:
        family = echoed(host.call("spawn", detached=False))
        if ending == "killed":
            host.process.kill()
        else:
            family += echoed(host.call("spawn", detached=True))
    eventually(lambda: all(map(is_gone, family)), seconds=5)


@posix
def test_a_dead_child_is_restarted_though_a_grandchild_holds_its_pipe(tmp_path):
    with wrap(Scripted(tmp_path / "up", *TOOLS)) as host:
        child, grandchild = echoed(host.call("spawn", detached=False))
        psutil.Process(child).kill()
        eventually(lambda: is_gone(grandchild))
        assert "PATH" in echoed(host.call("env"))


@posix
def test_a_program_is_found_by_path_in_a_folder_with_spaces(tmp_path):
    upstream = Scripted(tmp_path / "my tools", *TOOLS)
    (launcher := upstream.folder / "launch").write_text(
        f"#!/bin/sh\n{shlex.join(upstream.command)}"
    )
    launcher.chmod(0o755)
    with wrap(["launch"], env={"PATH": str(upstream.folder)}) as host:
        assert "env" in host.tools()


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        (["--", "no-such-program"], 1, "full path"),
        (["--env", "PORTVAKT_TOKEN", "--", sys.executable], 1, "never passed on"),
        (["--url", "http://127.0.0.1:9", "--header", "X-Key=UNSET"], 1, "Set UNSET"),
        (["--url", "http://127.0.0.1:9", "--header", "X-Key: hunter2"], 2, "environment variable"),
        ([], 2, "either"),
    ],
)
def test_a_mistake_names_its_fix(arguments, code, advice):
    errors = cli("wrap", *arguments, code=code).stderr
    assert advice in errors and "Traceback" not in errors and "hunter2" not in errors
