"""Things a test may need that a fresh clone lacks. They skip with the reason, and fail in CI."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def outside_data(relative):
    path = ROOT.parent / "shared" / "data" / relative
    if not path.exists():
        missing(f"the outside test data {relative} is not beside the checkout")
    return path


def program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH; .ci/run installs it")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
