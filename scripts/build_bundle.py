"""Build the MCPB bundle: `python scripts/build_bundle.py [OUTPUT]`. Needs `mcpb` on PATH.

The bundle is the project's source with a manifest. The host's own uv installs the rest.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("server/portvakt", "tools/portvakt_tools", "policies/portvakt_policies")
FILES = ("pyproject.toml", "README.md", "LICENSE", "bundle/manifest.json", "bundle/main.py")


def build(output: Path) -> None:
    mcpb = shutil.which("mcpb") or sys.exit("Install mcpb first: npm install -g @anthropic-ai/mcpb")
    with tempfile.TemporaryDirectory() as folder:
        for package in PACKAGES:
            compiled = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / package, Path(folder, package), ignore=compiled)
        for file in FILES:
            shutil.copy(ROOT / file, folder)
        output.parent.mkdir(parents=True, exist_ok=True)
        # Packing validates the manifest first.
        subprocess.run([mcpb, "pack", folder, output], check=True, stdout=subprocess.DEVNULL)
    print(output)


if __name__ == "__main__":
    build(Path(sys.argv[1]).absolute() if sys.argv[1:] else ROOT / "dist" / "portvakt.mcpb")
