"""The folder that takes mail when no SMTP server is set.

A file is named `MESSAGE.CUSTOMER.….eml`, with a digest for each customer that it concerns.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path


def folder(storage: Path) -> Path:
    return storage / "unsent-mail"


def _tag(customer: str) -> str:
    return hashlib.sha256(customer.encode()).hexdigest()[:20]


def keep(storage: Path, name: str, customers: Iterable[str], message: bytes) -> None:
    folder(storage).mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder(storage) / ".".join([name, *sorted(set(map(_tag, customers))), "eml"])
    draft = path.with_suffix(".part")
    draft.touch(mode=0o600)
    with draft.open("wb") as file:
        file.write(message)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def count_kept(storage: Path, names: Iterable[str]) -> int:
    kept = {path.name.partition(".")[0] for path in folder(storage).glob("*.eml")}
    return len(kept.intersection(names))


def erase(storage: Path, *, customer: str | None, before: float | None) -> int:
    """Remove the messages that meet each condition given, and return their number."""
    if customer is None and before is None:
        return 0
    pattern = "*.*" if customer is None else f"*.{_tag(customer)}.*"
    doomed = [
        path
        for path in folder(storage).glob(pattern)
        if before is None or path.stat().st_mtime < before
    ]
    for path in doomed:
        path.unlink(missing_ok=True)
    return len(doomed)
