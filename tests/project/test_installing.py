"""The wheel and a git URL each install, and run outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.needs import ROOT, missing, program

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def install(source, folder):
    """Into an environment of its own, which borrows only the dependencies from this one."""
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    python = Path(paths["scripts"], "python")
    install = ["install", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    # A path in a .pth file is not searched for further .pth files, such as the editable install's.
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([python, *PIP[1:], *install, source], check=True, cwd=folder)
    return Path(paths["scripts"], "portvakt"), python


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_and_leaves_the_users_state_alone(tmp_path, kind):
    if kind == "wheel":
        build = ["wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT]
        subprocess.run([*PIP, *build], check=True)
        (source,) = tmp_path.glob("*.whl")
    else:
        program("git")
        source = f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else missing("not a git clone")
    portvakt, python = install(source, tmp_path / "venv")
    (home := tmp_path / "home").mkdir()
    environment = {
        key: it for key, it in os.environ.items() if not key.startswith(("PYTHON", "XDG"))
    }
    environment |= {"HOME": str(home), "PORTVAKT_HOME": str(home / "state")}
    options = {"cwd": home, "env": environment, "encoding": "utf-8"}

    where = subprocess.check_output([python, "-c", "import portvakt; print(portvakt)"], **options)
    assert "site-packages" in where
    tour = subprocess.check_output([portvakt, "demo"], **options)
    for shown in ("Ålesund", "denied (", "invalid (", "suspicious", "Undone", "was changed"):
        assert shown in tour
    assert not list(home.iterdir())
