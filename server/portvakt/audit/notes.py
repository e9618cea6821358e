"""Signed notes with Ed25519 (c2sp.org/signed-note).

A note is lines of text, an empty line, and lines of `— NAME base64(KEY-ID SIGNATURE)`.
"""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from portvakt.audit.errors import UnknownKeyError, VerificationError

MAX_NOTE_CHARACTERS = 100_000
_ED25519 = b"\1"
_KEY = re.compile(r"([^\s+\ud800-\udfff]{1,200})\+([0-9a-f]{8})\+(\S{44})")
_SIGNATURE = re.compile(r"— ([^\s+]+) (\S{8,})")
_FORBIDDEN = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff]")


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str, what: str) -> bytes:
    """Accepts only the one spelling that `to_base64` writes."""
    try:
        if to_base64(data := b64decode(text)) == text:
            return data
    except ValueError:
        pass
    raise VerificationError(f"The {what} is not base64.")


def from_decimal(text: str, what: str) -> int:
    if not re.fullmatch(r"0|[1-9][0-9]{0,17}", text):
        raise VerificationError(f"The {what} is not a plain decimal number.")
    return int(text)


@dataclass(frozen=True)
class PublicKey:
    """Written `NAME+KEY-ID+base64(0x01 KEY)`."""

    name: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        match = _KEY.fullmatch(text)
        if match is None:
            raise VerificationError("The public key is not of the form NAME+ID+BASE64.")
        data = from_base64(match[3], "public key")
        if len(data) != 33 or data[:1] != _ED25519:
            raise VerificationError("The public key is not an Ed25519 key.")
        key = cls(match[1], data[1:])
        if key.id.hex() != match[2]:
            raise VerificationError("The public key does not match its own id.")
        return key

    @cached_property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.raw)}"

    def open(self, note: str) -> str:
        """The note's text, if this key signed it. Others' signatures are passed over."""
        if len(note) > MAX_NOTE_CHARACTERS or _FORBIDDEN.search(note):
            raise VerificationError("The signed note is too long, or holds control characters.")
        text, gap, signatures = note.rpartition("\n\n")
        if not gap or not signatures.endswith("\n"):
            raise VerificationError("The signed note does not end with signature lines.")
        text += "\n"
        ours = []
        for line in signatures[:-1].split("\n"):
            match = _SIGNATURE.fullmatch(line)
            if match is None:
                raise VerificationError("The signed note has a malformed signature line.")
            signature = from_base64(match[2], "signature")
            if match[1] == self.name and signature[:4] == self.id:
                ours.append(signature[4:])
        if not ours:
            raise UnknownKeyError(f"The checkpoint is not signed by the key {self}.")
        try:
            for signature in ours:
                Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, text.encode())
        except InvalidSignature:
            raise VerificationError("The checkpoint's signature is wrong.") from None
        return text


class Signer:
    def __init__(self, name: str, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.key = PublicKey(name, self._private.public_key().public_bytes_raw())

    def sign(self, text: str) -> str:
        signature = self.key.id + self._private.sign(text.encode())
        return f"{text}\n— {self.key.name} {to_base64(signature)}\n"
