"""Files that hold evidence: written whole or not at all, and read within a limit."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from portvakt.audit.errors import VerificationError
from portvakt.home import owner_only
from portvakt_policies.errors import SetupError
from portvakt_policies.text import decode


def write_whole(path: Path, parts: Iterable[str]) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "x", encoding="utf-8", newline="", opener=owner_only) as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if os.path.exists(draft):
            draft.unlink()


def read_saved(path: Path, limit: int) -> str:
    """Text that a person may have saved through an editor, a mail program or PowerShell."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise VerificationError(f"{path} is over {limit:,} bytes, so it is not the right file.")
    return decode(data).text.replace("\r\n", "\n").strip() + "\n"
