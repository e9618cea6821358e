"""Go's sumdb packages accept our checkpoints, exports and proofs."""

import os
import subprocess
from pathlib import Path

from tests.audit.support import audit, fill, refund
from tests.support.needs import missing, program

GOPATH = Path(os.environ.get("GOPATH_WITH_SUMDB", "/usr/share/gocode"))


def test_a_second_implementation_agrees(log, tmp_path):
    if not (GOPATH / "src/golang.org/x/mod/sumdb").exists():
        missing("Go's sumdb packages (golang-golang-x-mod-dev) are not installed")
    offline = {"GO111MODULE": "off", "GOPATH": str(GOPATH), "GOTOOLCHAIN": "local"}
    subprocess.run(
        [program("go"), "build", "-o", tmp_path / "outsider", "."],
        cwd=Path(__file__).with_name("outsider"),
        env={"GOCACHE": str(tmp_path / "cache"), **os.environ, **offline, "CGO_ENABLED": "0"},
        check=True,
    )
    key = audit("key").strip()
    calls, kept = [], []
    for size in (1, 6, 30):
        calls += [*fill(log, size), refund(log, str(size), reason="Ålesund \u2028")]
        kept.append(tmp_path / f"checkpoint-{size}")
        kept[-1].write_bytes(audit("checkpoint").encode())
        audit("rotate")
    audit("erase", "--customer", "6")
    export, proof = tmp_path / "export", tmp_path / "proof"
    audit("export", export)

    def outsider():
        command = [tmp_path / "outsider", key, export, proof, *kept]
        return subprocess.run(command, capture_output=True, text=True)

    for call in calls:
        audit("prove", call, proof)
        assert outsider().stdout.startswith("53 records, 6 earlier checkpoints"), outsider().stderr
    export.write_bytes(export.read_bytes().replace(b'"done"', b'"denied"', 1))
    assert "do not match" in outsider().stderr
