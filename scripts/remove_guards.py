"""Take out each guard in turn, in a copy of the source, and fail if the tests do not notice.

Run: python scripts/remove_guards.py [NAME...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("server", "tools", "policies")
GUARDS = "server/portvakt/middleware/"
RULES = "policies/portvakt_policies/"

# Name: (file, the guard, what replaces it, tests that have to fail).
REMOVALS = {
    "session": (GUARDS + "identify.py", "    check_standing(session, call.configuration.policy)", "", "security/test_tokens.py"),
    "freeze": (GUARDS + "identify.py", "if session.frozen is not None:", "if False:", "sessions/test_freezes.py"),
    "permission": (RULES + "decision.py", "not permission or policy.permits(agent, permission)", "True", "security/test_permissions.py"),
    "validation": (GUARDS + "validate.py", 'if "\\0" in text:', "if False:", "security/test_validation.py"),
    "schema": ("tools/portvakt_tools/typed.py", 'extra="forbid"', 'extra="ignore"', "security/test_validation.py"),
    "echoed-fence": (GUARDS + "validate.py", "self._call.runtime.fences.remove(text, where)", "text", "middleware/test_fence.py"),
    "placeholder": (GUARDS + "validate.py", "if has_placeholder(text) and", "if False and", "security/test_masking.py"),
    "limits": (GUARDS + "pipeline.py", "if call.rules.limits:", "if False:", "sessions/test_limits.py"),
    "anomalies": (GUARDS + "pipeline.py", "        watch(call)\n", "", "security/test_anomalies.py"),
    "deny-rule": (RULES + "decision.py", 'if rule.verdict == "deny":', "if False:", "policies"),
    "budget": (RULES + "decision.py", "if total <= budget:", "if True:", "actions/test_staging.py"),
    "gate": (RULES + "decision.py", "yield from evidence.gate", "pass", "security/test_stories.py"),
    "taint": (GUARDS + "record.py", "if reply.trust is Trust.OPEN or reply.suspicious:", "if False:", "sessions/test_taint.py"),
    "stains": (GUARDS + "record.py", "if result.origins and", "if False and", "security/test_open_text.py"),
    "holding": (GUARDS + "decide.py", "        if decision.questions:\n", "        if False:\n", "actions/test_approvals.py"),
    "changed-target": (GUARDS + "resume.py", "if seal(call) != action.details.seal:", "if False:", "actions/test_approvals.py"),
    "single-use-answer": (GUARDS + "elicit.py", " or not ticket or current.details.ticket != ticket", "", "actions/test_asking_the_host.py"),
    "repeats": (GUARDS + "decide.py", "repeats.would_double(transaction, action)", '""', "actions/test_repeats.py"),
    "flood": (GUARDS + "decide.py", "if held >= MAX_HELD:", "if False:", "actions"),
    "locks": (GUARDS + "pipeline.py", ", *call.targets]", "]", "middleware/test_failing_closed.py"),
    "confinement": ("tools/portvakt_tools/files/places.py", "if not self.contains(place.real):", "if False:", "files/test_confinement.py"),
    "own-state": ("tools/portvakt_tools/files/places.py", "if self.is_protected(place.real):", "if False:", "security/test_reach.py"),
    "masking": ("server/portvakt/scanning/masks.py", "        if not secrets:\n            return text", "        return text", "security/test_masking.py"),
    "scanner": (GUARDS + "tag.py", "configuration.policy.gate.scanner and", "False and", "middleware/test_fence.py"),
    "fence": (GUARDS + "tag.py", '"" if trust is Trust.OWN else call.runtime.fences.nonce()', '""', "protocol/test_clients.py"),
    "record": (GUARDS + "record.py", "transaction.records.append(entry)", "pass", "protocol/test_clients.py"),
}  # fmt: skip


def tests_notice(file: str, guard: str, replacement: str, tests: str) -> bool:
    with tempfile.TemporaryDirectory() as name:
        for package in PACKAGES:
            shutil.copytree(ROOT / package, Path(name, package))
        source = Path(name, file).read_text(encoding="utf-8")
        if source.count(guard) != 1:
            sys.exit(f"{file} has {guard!r} {source.count(guard)} times. Update this script.")
        Path(name, file).write_text(source.replace(guard, replacement), encoding="utf-8")
        copies = os.pathsep.join(str(Path(name, package)) for package in PACKAGES)
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-xq", "--tb=no", "--timeout=60", f"tests/{tests}"],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": copies},
            capture_output=True,
            text=True,
        )
    failed = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
    print(failed[0][:120] if failed else "NOT NOTICED", flush=True)
    return bool(failed)


def main(names: list[str]) -> int:
    unnoticed = 0
    for name in names or REMOVALS:
        print(f"{name:18}", end="", flush=True)
        unnoticed += not tests_notice(*REMOVALS[name])
    return unnoticed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
