"""The text of a message, and the names of its attachments."""

from dataclasses import dataclass, field
from email import message_from_bytes
from email.message import Message
from typing import cast

from portvakt_policies.errors import FailedError
from portvakt_tools.inbox.headers import one_line
from portvakt_tools.web.markdown import markdown_of
from portvakt_tools.web.readable import text_of, whole_words, without_controls

MAX_PARTS = 10_000
MAX_DEPTH = 30
_MAX_FIELD = 4000


@dataclass(slots=True)
class Body:
    texts: list[str] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Part(Message):
    """Refuses deep or endless structure while it is being parsed, which is when it costs."""

    depth = 0
    root: "_Part | None" = None
    parts = 0

    def attach(self, payload: Message | str) -> None:
        child, root = cast(_Part, payload), self if self.root is None else self.root
        child.depth, child.root = self.depth + 1, root
        root.parts += 1
        if child.depth > MAX_DEPTH or root.parts > MAX_PARTS:
            raise FailedError(
                f"The message has more than {MAX_PARTS} parts or {MAX_DEPTH} levels of them. "
                "Ask the user to open it in a mail program."
            )
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        """Many programs write file names as bare UTF-8, which the parser would blot out."""
        if not value.isascii():
            value = text_of(value.encode("ascii", "surrogateescape"), None)
        super().set_raw(name, without_controls(value[:_MAX_FIELD]))


def read_body(data: bytes, *, cut: bool) -> Body:
    message = message_from_bytes(data, _Part)
    *_, last = message.walk()
    body = Body()
    _collect(message, body, last if cut else None)
    return body


def _collect(part: Message, body: Body, cut_part: Message | None) -> None:
    kind = part.get_content_type()
    name = _file_name(part)
    attached = bool(name) or part.get_content_disposition() == "attachment"
    if part.is_multipart() and not (attached and kind.startswith("message/")):
        children = cast(list[Message], part.get_payload())
        if kind == "message/rfc822":
            body.texts += ["Enclosed message from " + _sender(child) for child in children]
        if kind == "multipart/alternative":
            _collect_best(children, body, cut_part)
        else:
            for child in children:
                _collect(child, body, cut_part)
    elif attached or not kind.startswith(("text/plain", "text/html", "multipart/")):
        body.attachments.append(f"{name or 'unnamed'} ({one_line(kind)})")
    else:
        data = cast(bytes, part.get_payload(decode=True) or b"")
        text = text_of(whole_words(data) if part is cut_part else data, _charset(part))
        if kind == "text/html":
            text, notes = markdown_of(text)
            body.notes += notes
        if text.strip():
            body.texts.append(text.strip("\n"))


def _collect_best(alternatives: list[Message], body: Body, cut_part: Message | None) -> None:
    """The first text that is not empty, and the attachments of every alternative."""
    before = len(body.texts)
    for part in sorted(alternatives, key=lambda part: part.get_content_type() != "text/plain"):
        if len(body.texts) == before:
            _collect(part, body, cut_part)
        elif part.get_content_type() != "text/html":
            _collect(part, Body(attachments=body.attachments), cut_part)


def _sender(message: Message) -> str:
    return one_line(str(message.get("From", "an unknown sender")))


def _charset(part: Message) -> str | None:
    try:
        return part.get_content_charset()
    except (ValueError, TypeError):
        return None


def _file_name(part: Message) -> str:
    try:
        return one_line(part.get_filename(""))
    except (ValueError, TypeError):
        return "unreadable name"
