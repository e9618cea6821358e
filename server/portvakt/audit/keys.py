"""Where private keys come from. A key is 32 random bytes, written in base64."""

import hmac
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from portvakt.audit.errors import UnknownKeyError, VerificationError
from portvakt.audit.files import read_saved
from portvakt.audit.notes import PublicKey, Signer, from_base64, to_base64
from portvakt.home import Home
from portvakt_policies.errors import SetupError

KEY_VARIABLE = "PORTVAKT_SIGNING_KEY"
KEY_FILE_VARIABLE = "PORTVAKT_SIGNING_KEY_FILE"
_SEED_BYTES = 32
_MAX_FILE_BYTES = 10_000


class SigningKeys:
    """Those that the environment names, or else the files `keys/audit*.key` in the home."""

    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._home = home
        self._environment = environment

    def first(self, name: str) -> Signer:
        """The key for a new log."""
        if given := self._given():
            return Signer(name, given[0])
        return Signer(name, self._made("audit.key") or self._made())

    def find(self, key: PublicKey) -> Signer:
        for seed in self._given() or self._stored().values():
            if (signer := Signer(key.name, seed)).key == key:
                return signer
        raise UnknownKeyError(
            f"The private key for {key} is not in {self._place()}: the key or the log was "
            "replaced, or the key is lost."
        )

    def shared_secret(self) -> bytes:
        """Empty unless the environment names a key."""
        given = self._given()
        return hmac.digest(given[0], b"portvakt shared secret", "sha256") if given else b""

    def exist(self) -> bool:
        return bool(self._given() or self.files())

    def successor(self, used: list[PublicKey]) -> Signer:
        """A key that the log has never had. It is stored before anything depends on it."""
        signer = Signer(used[-1].name, (self._given() or [self._made()])[-1])
        if signer.key in used:
            raise SetupError(
                f"Add a new key (`openssl rand -base64 32`) after the present one in "
                f"{self._place()}, on every server, then rotate again."
            )
        return signer

    def discard(self, key: PublicKey) -> None:
        for path, seed in self._stored().items():
            if Signer(key.name, seed).key == key:
                path.unlink()

    def _made(self, name: str = "") -> bytes:
        seed = _seed(self._home.key(name or f"audit-{os.urandom(4).hex()}.key", _new_key))
        if sys.platform != "win32":
            # A key whose name a power cut took away would look like a swapped one.
            folder = os.open(self._home.folder("keys"), os.O_RDONLY)
            try:
                with suppress(OSError):  # Some file systems cannot sync a folder.
                    os.fsync(folder)
            finally:
                os.close(folder)
        return seed

    def files(self) -> list[Path]:
        return sorted((self._home.root / "keys").glob("audit*.key"))

    def _stored(self) -> dict[Path, bytes]:
        try:
            return {path: seed for path in self.files() if (seed := _seed(path.read_bytes()))}
        except OSError as error:
            raise SetupError(f"Cannot read {error.filename}: {error.strerror}.") from error

    def _place(self) -> str:
        named = (name for name in (KEY_VARIABLE, KEY_FILE_VARIABLE) if self._environment.get(name))
        return next(named, str(self._home.root / "keys"))

    def _given(self) -> list[bytes]:
        text, file = (self._environment.get(name) for name in (KEY_VARIABLE, KEY_FILE_VARIABLE))
        if text and file:
            raise SetupError(f"Set only one of {KEY_VARIABLE} and {KEY_FILE_VARIABLE}.")
        if file:
            text = read_saved(Path(file).expanduser(), _MAX_FILE_BYTES)
        if not text:
            return []
        seeds = [_seed(word.encode(errors="replace")) for word in text.split()]
        if not seeds or not all(seeds):
            raise SetupError(
                f"{self._place()} must give 32 bytes in base64, as from `openssl rand -base64 32`."
            )
        return seeds


def _new_key() -> bytes:
    return f"{to_base64(os.urandom(_SEED_BYTES))}\n".encode()


def _seed(data: bytes) -> bytes:
    """Empty unless `data` is a key."""
    try:
        seed = from_base64(data.decode("latin-1").strip(), "key")
    except VerificationError:
        return b""
    return seed if len(seed) == _SEED_BYTES else b""
