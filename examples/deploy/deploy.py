"""Deploys by pushing one commit to a git remote: a fixed command, and no shell."""

import os
import subprocess
from typing import Annotated, Literal

from pydantic import Field

from portvakt import FailedError, InvalidError, Plan, UnknownOutcomeError, tool

BRANCH = "refs/heads/main"
# Neither can begin with a dash. A branch name could move after the approval, and a hash cannot.
Environment = Literal["staging", "production"]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$", description="A whole commit hash.")]


def git(*arguments: str) -> subprocess.CompletedProcess[str]:
    if not (repository := os.environ.get("DEPLOY_REPOSITORY")):
        raise FailedError("The operator has to set DEPLOY_REPOSITORY to a git clone.")
    return subprocess.run(
        ["git", "-C", repository, *arguments],
        env={name: it for name, it in os.environ.items() if not name.startswith("PORTVAKT_")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=600,
    )


@tool(permission="code.deploy", effect="deploy", trust="own")
def deploy_code(environment: Environment, commit: Commit, plan: Plan) -> str:
    """Put a commit live in staging or production."""
    only_if_unchanged = f"--force-with-lease={BRANCH}:{plan.precondition}"
    pushed = git("push", "--porcelain", only_if_unchanged, environment, f"{commit}:{BRANCH}")
    if "[rejected]" in pushed.stdout or "[remote rejected]" in pushed.stdout:
        raise FailedError(f"{environment} refused it.", quoted=pushed.stdout + pushed.stderr)
    if pushed.returncode:
        raise UnknownOutcomeError("The push broke off.", quoted=pushed.stderr)
    return f"{environment} is now at {commit}."


@deploy_code.plan
def plan_deploy(environment: Environment, commit: Commit) -> Plan:
    if git("cat-file", "-t", commit).stdout.strip() != "commit":
        raise InvalidError("commit: the repository has no such commit. Check the hash.")
    remote = git("ls-remote", environment, BRANCH)
    if remote.returncode:
        raise FailedError(f"Cannot reach {environment}. Tell the user.", quoted=remote.stderr)
    live = remote.stdout.partition("\t")[0]
    return Plan(summary=f"Deploy {commit[:12]} to {environment}", precondition=live)


@deploy_code.preview
def preview_deploy(commit: Commit, plan: Plan) -> str:
    live = plan.precondition
    log = git("log", "--left-right", "--format=%m %h %s", f"{live}...{commit}" if live else commit)
    changes = log.stdout if log.returncode == 0 else "Unknown: the live commit is not in the clone."
    return f"Live now: {live or 'nothing'}\nCommits added (>) and removed (<):\n{changes}"
