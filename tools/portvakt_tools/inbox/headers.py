"""The headers of a message, and whose it is."""

import re
from dataclasses import dataclass
from email.errors import InvalidHeaderDefect
from email.headerregistry import HeaderRegistry
from email.parser import HeaderParser
from typing import Any

from portvakt_policies.text import decode
from portvakt_tools.web.readable import without_controls

FIELDS = ("From", "To", "Cc", "Date", "Subject")
MAX_HEADER_BYTES = 32_768
_MAX_FIELD = 8000
_parse: Any = HeaderRegistry()


@dataclass(frozen=True, slots=True)
class Headers:
    lines: tuple[str, ...]
    """`Name: value`, decoded, and one line each."""
    sender: str
    """The address in From, if it is a plain one. Anyone can write any address there."""
    parties: frozenset[bytes]

    def involve(self, address: str) -> bool:
        return _comparable(address) in self.parties


def read_headers(block: bytes) -> Headers:
    if len(block) >= MAX_HEADER_BYTES:
        block = block.rpartition(b"\n")[0]
    message = HeaderParser().parsestr(decode(block).text)
    values = {
        name: re.sub(r"[\r\n]", "", ", ".join(message.get_all(name, ()))).strip() for name in FIELDS
    }
    senders, to, copied = (_addresses(values[name]) for name in ("From", "To", "Cc"))
    plain = len(senders) == 1 and re.fullmatch(r"[\w.+'=-]{1,64}@[\w.-]{1,190}", senders[0], re.A)
    return Headers(
        tuple(f"{name}: {one_line(value)}" for name, value in values.items() if value),
        senders[0] if plain else "",
        frozenset(map(_comparable, senders + to + copied)),
    )


def one_line(value: str) -> str:
    """Decode RFC 2047 words, which may hide line breaks that would pass for further headers."""
    if len(value) > _MAX_FIELD:
        value = value[:_MAX_FIELD].rpartition(" ")[0] + " …"
    if "=?" in value:
        try:
            value = str(_parse("Subject", value))
        except ValueError:
            value += " (damaged encoding)"
    return without_controls(" ".join(value.split()))


def _addresses(value: str) -> list[str]:
    """No address from a field that can be read in two ways, such as `a@x <b@y>`."""
    if len(value) > _MAX_FIELD:
        value = value[:_MAX_FIELD].rpartition(",")[0]
    if not value:
        return []
    try:
        field = _parse("To", value)
    except Exception:  # On malformed fields the parser raises IndexError, RecursionError and more.
        return []
    if any(isinstance(defect, InvalidHeaderDefect) for defect in field.defects):
        return []
    return [address.addr_spec for address in field.addresses]


def _comparable(address: str) -> bytes:
    # Only ASCII letters fold: `str.lower` would turn the Kelvin sign into a k.
    return address.strip().encode("utf-8", "backslashreplace").lower()
