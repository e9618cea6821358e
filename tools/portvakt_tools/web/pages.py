"""A server's answer as a document."""

import re

from portvakt_policies.errors import FailedError
from portvakt_tools.contract import Masks
from portvakt_tools.web.download import Answer
from portvakt_tools.web.markdown import markdown_of
from portvakt_tools.web.paging import Document
from portvakt_tools.web.readable import text_of, whole_words

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", re.IGNORECASE)
_BINARY_TYPES = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip)$")


def document_of(answer: Answer, source: str, masks: Masks, *, raw: bool) -> Document:
    if answer.status >= 300:
        said = "" if _is_binary(answer) else masks.mask(_text(answer, raw=False)[0])
        later = answer.status >= 500 or answer.status == 429
        raise FailedError(
            f"The server answered with status {answer.status}. "
            + ("Try later." if later else "Check the URL, or try another source."),
            quoted=said[:1000],
        )
    if _is_binary(answer):
        raise FailedError(
            "The address holds a file that is not text. Ask the user to download it.",
            quoted=answer.media_type[:100],
        )
    text, notes = _text(answer, raw=raw)
    if answer.cut:
        notes.append(f"Only the first {len(answer.body)} bytes were read, which is the limit.")
    return Document(masks.mask(text), source, tuple(notes))


def _is_binary(answer: Answer) -> bool:
    if _BINARY_TYPES.match(answer.media_type):
        return True
    return not answer.media_type.startswith("text/") and b"\0\0" in answer.body[:4096]


def _text(answer: Answer, *, raw: bool) -> tuple[str, list[str]]:
    from bs4.dammit import EncodingDetector

    body = whole_words(answer.body) if answer.cut else answer.body
    is_html = answer.media_type in _HTML_TYPES or (
        not answer.media_type and _HTML_START.match(body) is not None
    )
    charset = answer.charset or EncodingDetector.find_declared_encoding(body[:4096], is_html)
    text = text_of(body, charset)
    if raw or not is_html:
        return text, []
    text, notes = markdown_of(text, str(answer.url))
    if not text:
        notes.append("The page may need JavaScript, which is not run.")
    return text, [*notes, "For the HTML as it came, call again with raw=true."] if notes else []
