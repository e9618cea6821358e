"""Run Portvakt from a fresh clone, with nothing but Python 3.11 or later.

    python3 run.py demo     (or any other portvakt command)
    python3 run.py test     (further arguments go to pytest)
    python3 run.py check    (ruff, strict mypy and the import layers)

The first run makes .venv and installs the pinned packages there.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
CHECKS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy", "--platform", "linux"),
    ("mypy", "--platform", "darwin"),
    ("mypy", "--platform", "win32"),
    ("lint-imports",),
)


def install(extras: str) -> None:
    pins = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    stamp = VENV / f"installed-{hashlib.sha256(pins + extras.encode()).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV} ...", file=sys.stderr, flush=True)
    if not (VENV / "pyvenv.cfg").exists() or not list(PROGRAMS.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "-c", "constraints.txt", "-e", f".{extras}"], cwd=ROOT):
        sys.exit("The packages could not be installed; pip's reason is above.")
    stamp.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Portvakt needs Python 3.11 or later.")
    command = arguments[0] if arguments else ""
    install("[dev]" if command in ("test", "check") else "")
    if command == "test":
        workers = str(min((os.cpu_count() or 1) + 1, 8))
        spread = ["-n", workers, "--dist", "loadfile"]
        return subprocess.call([PYTHON, "-m", "pytest", *spread, *arguments[1:]], cwd=ROOT)
    if command == "check":
        return max(subprocess.call([PROGRAMS / it[0], *it[1:]], cwd=ROOT) for it in CHECKS)
    return subprocess.call([PYTHON, "-P", "-m", "portvakt", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
