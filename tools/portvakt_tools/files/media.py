"""read_media_file."""

import base64
import os
from pathlib import Path

from portvakt_policies.errors import DeniedError, InvalidError
from portvakt_policies.vocabulary import Json
from portvakt_tools.contract import Context, Plan, Result
from portvakt_tools.files import content, disk
from portvakt_tools.files.base import MEGABYTE, LookTool, PathArguments
from portvakt_tools.files.documents import DocumentReader
from portvakt_tools.files.places import Place, printable

_TYPES = {
    **{f".{kind}": f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "bmp")},
    **{f".{kind}": f"audio/{kind}" for kind in ("wav", "ogg", "flac")},
    ".jpg": "image/jpeg",
    ".svg": "image/svg+xml",
    ".mp3": "audio/mpeg",
    ".m4a": "audio/mp4",
    ".pdf": "application/pdf",
}


class ReadMediaFile(LookTool[PathArguments]):
    name = "read_media_file"
    description = "Read a picture, a sound or another binary file, as base64 with its media type."
    arguments = PathArguments

    async def apply(self, plan: Plan[tuple[Place, PathArguments]], context: Context) -> Result:
        return await self.patiently(lambda: self._read(plan.work[0]), self.settings.document_time)

    def _read(self, place: Place) -> Result:
        stored = disk.load(place, int(self.settings.max_media_mb * MEGABYTE), sample=0)
        if not stored.whole:
            raise InvalidError(
                f"{place} is over the limit of {self.settings.max_media_mb:g} MB "
                "(`max_media_mb` in the policy). Ask the user for a smaller copy."
            )
        self._refuse_secrets(place, stored.data)
        media_type = _TYPES.get(os.path.splitext(place.real)[1].lower(), "application/octet-stream")
        encoded = base64.b64encode(stored.data).decode()
        block: Json = {
            "type": media_type.partition("/")[0],
            "data": encoded,
            "mimeType": media_type,
        }
        if block["type"] == "application":
            resource = {"uri": Path(place.real).as_uri(), "mimeType": media_type, "blob": encoded}
            block = {"type": "resource", "resource": resource}
        return Result(blocks=(block,), source=printable(place.real), origins=(place.real,))

    def _refuse_secrets(self, place: Place, data: bytes) -> None:
        """Base64 cannot be masked, so the bytes are judged by what they are, not by their name."""
        if content.is_compressed(data):
            raise DeniedError(
                f"{place} is compressed, so secrets in it could not be masked. "
                "Ask the user to unpack it.",
                rule="masking",
            )
        text = ""
        if content.is_document(data):
            with DocumentReader(self.settings.document_time) as documents:
                text = documents.text(place, data)
        if self.masks.mask(text) != text or content.holds_secrets(data, self.masks):
            raise DeniedError(
                f"{place} holds secrets, which cannot be masked in raw bytes. Use read_text_file.",
                rule="masking",
            )
