"""Swaps secrets for stable placeholders, and back."""

import hmac
import re

from portvakt_policies.errors import DeniedError
from portvakt_policies.sections.masking import Masking

_PLACEHOLDER = re.compile(r"__masked_[a-z0-9_-]{1,40}?_[0-9a-f]{16}__")
_SECRET = re.compile(r"\b(?:AKIA[A-Z0-9]{16}|(?:ghp|sk_live)_[A-Za-z0-9]{20,})")


def has_placeholder(text: str) -> bool:
    return "__masked_" in text and _PLACEHOLDER.search(text) is not None


class Masker:
    has_placeholder = staticmethod(has_placeholder)

    def __init__(self, key: bytes, settings: Masking) -> None:
        self._key = key
        self._fields = settings.customer_fields

    def _placeholder(self, rule: str, value: str) -> str:
        digest = hmac.digest(self._key, value.encode(errors="surrogatepass"), "sha256")
        return f"__masked_{rule}_{digest[:8].hex()}__"

    def mask(self, text: str) -> str:
        return _SECRET.sub(lambda found: self._placeholder("token", found[0]), text)

    def mask_value(self, name: str, value: str) -> str:
        if name.lower() == "password" and not has_placeholder(value):
            return self._placeholder("password", value)
        return self.mask(value)

    def field(self, name: str, value: str) -> str:
        return self._placeholder("field", value) if name in self._fields else value

    def restore(self, text: str, present: str) -> str:
        for value in _SECRET.findall(present):
            text = text.replace(self._placeholder("token", value), value)
        if has_placeholder(text):
            raise DeniedError("This file does not hold that masked value.", rule="masking")
        return text
