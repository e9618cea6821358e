"""A file's bytes as the masked text that an agent sees, and back."""

import codecs
import re
from typing import NamedTuple

from portvakt_policies.errors import DeniedError, InvalidError
from portvakt_policies.text import decode
from portvakt_tools.contract import Masks
from portvakt_tools.files import credentials, placeholders
from portvakt_tools.files.places import Place, printable

_WIDE_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_MARKS = (codecs.BOM_UTF8, *_WIDE_MARKS)
_DOCUMENT_MARKS = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PICTURE_MARKS = (b"\x89PNG", b"\xff\xd8\xff")
_NOISY_MARKS = (*_PICTURE_MARKS, b"GIF8", b"RIFF", b"ID3", b"OggS", b"fLaC")
# gzip, bzip2, xz, Zstandard, 7-Zip, RAR, LZ4, compress, and zlib as git's objects use it.
_COMPRESSED = (
    *(b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a"),
    *(b"\x04\x22\x4d\x18", b"\x1f\x9d", b"x\x01", b"x\x9c", b"x\xda", b"PACK\0"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_WIDE_TEXT = rb"\0[ -~]\0{1,3}[ -~]\0{1,3}[ -~]\0"
_TEXT_RUN = r"[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]{7,}"
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "utf-7")


class BinaryError(InvalidError):
    pass


class Text(NamedTuple):
    masked: str
    plain: str
    encoding: str = "utf-8"
    mark: bytes = b""
    """The byte order mark."""

    def encode(self, plain: str) -> bytes:
        return self.mark + plain.encode(self.encoding)

    def stands_for(self, data: bytes) -> bool:
        """Whether writing it back would give these very bytes."""
        try:
            return self.encode(self.plain) == data
        except UnicodeError:
            return False

    @property
    def note(self) -> str:
        if self.mark or self.encoding == "utf-8":
            return ""
        return f"The file is not UTF-8 and was taken as {self.encoding}; `encoding` overrides that."


def is_document(data: bytes) -> bool:
    return data.startswith(_DOCUMENT_MARKS)


def is_compressed(data: bytes) -> bool:
    return data.startswith(_COMPRESSED)


def codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
        if (name := codecs.lookup(encoding).name) not in _NOT_FOR_FILES:
            return name
    except (LookupError, ValueError):
        pass
    raise InvalidError(
        f"encoding: {printable(encoding)} is unknown. Name one such as utf-8, cp1252 or utf-16-le."
    )


def as_text(place: Place, data: bytes, masks: Masks, encoding: str | None = None) -> Text:
    wide = encoding is not None or data.startswith(_WIDE_MARKS)
    if data.startswith(_DOCUMENT_MARKS + _PICTURE_MARKS) or (not wide and b"\0" in data):
        raise _binary(place)
    if encoding is None:
        plain, used = decode(data)
    elif is_compressed(data):
        raise _binary(place)
    else:
        plain, used = _decode_as(place, data, masks, codec_name(encoding))
    if (wide and "\0" in plain) or (used != "utf-8" and _CONTROL.search(plain, 0, 8192)):
        raise _binary(place)
    if credentials.is_private_key(plain):
        raise credentials.refusal(str(place))
    mark = next(filter(data.startswith, _MARKS)) if data.startswith(_MARKS) else b""
    return Text(masks.mask(plain), plain, used, mark)


def _decode_as(place: Place, data: bytes, masks: Masks, encoding: str) -> tuple[str, str]:
    if encoding in ("utf-16", "utf-32", "utf-8-sig") and data.startswith(_MARKS):
        return decode(data)  # The mark gives the byte order, which has to be kept.
    encoding = {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": "utf-8"}.get(
        encoding, encoding
    )
    plain, used = decode(data, encoding)
    if codecs.lookup(used).name != encoding:
        raise InvalidError(f"{place} is not valid {encoding}. Leave `encoding` out to detect it.")
    # The wrong encoding scrambles a secret past the masks, and the agent can unscramble it.
    for view in _views(data):
        if _ascii(view) != _ascii(plain) and _is_secret(view, masks):
            raise DeniedError(
                f"{place} holds secrets that could not be masked in that encoding. "
                "Leave `encoding` out.",
                rule="masking",
            )
    return plain, used


def _ascii(text: str) -> bytes:
    return text.encode("ascii", "ignore")


def _views(data: bytes) -> list[str]:
    """The readings in which a secret could show: the detected one, and the bare bytes."""
    bare = data.replace(b"\0", b"").decode("latin-1")
    is_text = data.startswith(_WIDE_MARKS) or not (b"\0" in data or is_document(data))
    return [decode(data).text, bare] if is_text else [bare]


def _is_secret(text: str, masks: Masks) -> bool:
    return credentials.is_private_key(text) or masks.mask(text) != text


def holds_secrets(data: bytes, masks: Masks) -> bool:
    # A NUL separates strings in a binary file, but pads letters in UTF-16.
    apart = data.replace(b"\0", b"\n")
    if not (data.startswith(_NOISY_MARKS) and b"\0" in data):
        return any(_is_secret(view, masks) for view in (*_views(data), apart.decode("latin-1")))
    forms = [apart, data.replace(b"\0", b"")] if re.search(_WIDE_TEXT, data) else [apart]
    # Megabytes of noise spell `pwd=` by chance. In a picture or a sound, only text counts.
    return any(
        _is_secret(form.decode("latin-1"), masks)
        and _is_secret("\n".join(re.findall(_TEXT_RUN, form.decode(errors="replace"))), masks)
        for form in forms
    )


def as_bytes(place: Place, masked: str, present: Text, masks: Masks) -> bytes:
    """What to store in place of `present`: in its encoding, with its secrets put back."""
    plain = masks.restore(masked, present.plain)
    has_secrets = present.masked != present.plain
    if has_secrets and placeholders.has_new_fragment(plain, present.plain):
        raise DeniedError(
            f"A broken placeholder would replace a secret in {place}. Copy each one whole.",
            rule="masking",
        )
    if present.mark:
        plain = plain.removeprefix("\ufeff")
    try:
        data = present.encode(plain)
    except UnicodeEncodeError as error:
        raise InvalidError(
            f"{place} is stored as {present.encoding}, which cannot hold "
            f"U+{ord(error.object[error.start]):04X}. Leave that character out, or convert the "
            'file with write_file and encoding="utf-8".'
        ) from None
    if has_secrets and _ascii(decode(data).text) != _ascii(plain):
        raise DeniedError(
            f"After this change {place} would be read in another encoding, in which its secrets "
            "could not be masked. Keep it in UTF-8.",
            rule="masking",
        )
    return data


def _binary(place: Place) -> BinaryError:
    return BinaryError(
        f"{place} is a binary file, or holds NUL bytes, so it cannot be read, edited or "
        "overwritten as text. read_media_file returns pictures and sound; for UTF-16 without a "
        'byte order mark, pass encoding="utf-16-le".'
    )
