import json
import os
import subprocess
import sys
import tomllib
import zipfile

from packaging.requirements import Requirement

from portvakt.harness import Connection
from portvakt.version import __version__
from tests.support.needs import ROOT, program


def test_the_bundle_validates_and_its_entry_point_serves(user):
    mcpb, bundle, unpacked = program("mcpb"), user / "portvakt.mcpb", user / "unpacked"
    subprocess.run([sys.executable, ROOT / "scripts" / "build_bundle.py", bundle], check=True)
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(unpacked)
    subprocess.run([mcpb, "validate", unpacked / "manifest.json"], check=True)
    manifest = json.loads((unpacked / "manifest.json").read_bytes())
    # A bundle of type `python` would need a Python on the user's machine.
    assert (manifest["manifest_version"], manifest["server"]["type"]) == ("0.4", "uv")
    assert manifest["version"] == __version__
    sources = os.pathsep.join(str(unpacked / it) for it in ("server", "tools", "policies"))
    form = {"PORTVAKT_BUNDLE_READ_ONLY": "true", "PYTHONPATH": sources}
    command = [sys.executable, unpacked / manifest["server"]["entry_point"], user / "Documents"]
    with Connection(command, os.environ | form) as server:
        server.initialize()
        assert "write_file" not in server.tools()
        assert "Documents" in server.call("list_allowed_directories").text


def test_the_registry_entry_names_this_release():
    entry = json.loads((ROOT / "server.json").read_bytes())
    (package,) = entry["packages"]
    assert entry["version"] == package["version"] == __version__
    assert len(entry["description"]) <= 100


def test_no_dependency_can_jump_a_major_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    uncapped = {
        it.name
        for it in map(Requirement, project["dependencies"])
        if not any(bound.operator in ("<", "==", "~=") for bound in it.specifier)
    }
    # These are data, numbered by date.
    assert uncapped <= {"tlds", "tzdata"}
