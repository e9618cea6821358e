"""Where state and keys live."""

import os
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from portvakt_policies.errors import SetupError


@dataclass(frozen=True)
class Home:
    root: Path
    environment: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def find(cls, environment: Mapping[str, str] = os.environ) -> "Home":
        if named := environment.get("PORTVAKT_HOME"):
            return cls(Path(named).expanduser().resolve(), environment)
        import platformdirs

        return cls(platformdirs.user_data_path("portvakt", appauthor=False).resolve(), environment)

    def folder(self, name: str = "") -> Path:
        """A folder that only its owner can open, made on first use."""
        path = self.root / name
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise unwritable(path, error) from error
        return path

    def secret(self) -> bytes:
        """What other keys derive from. Replicas that are given one signing key agree on it."""
        from portvakt.audit.keys import SigningKeys

        return SigningKeys(self, self.environment).shared_secret() or self.key("secret")

    def key(self, name: str, make: Callable[[], bytes] = secrets.token_bytes) -> bytes:
        """The key file `name`, made on first use. Processes that race all get the same key."""
        path = self.folder("keys") / name
        if not path.exists():
            draft = path.with_name(f".{name}.{secrets.token_hex(4)}")
            try:
                with open(draft, "xb", opener=owner_only) as file:
                    file.write(make())
                    file.flush()
                    os.fsync(file.fileno())
                os.link(draft, path)
            except FileExistsError:
                pass
            except OSError as error:
                raise unwritable(path, error) from error
            finally:
                if draft.exists():
                    draft.unlink()
        return path.read_bytes()


def owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def unwritable(path: Path, error: OSError) -> SetupError:
    return SetupError(
        f"Cannot write {path}: {error.strerror}. "
        "Make it writable, or set PORTVAKT_HOME to a folder that is."
    )
