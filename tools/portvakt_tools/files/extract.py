"""A program that turns documents into text. It imports nothing of ours, to start quickly.

It reads `LENGTH SECONDS\\n` and a document, writes `text|refused LENGTH\\n` and UTF-8, and repeats.
A refusal is always our own wording, since a library's message may quote the document.
"""

import io
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time
from typing import Any

MAX_CHARACTERS = 20_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_MEMORY_BYTES = 1_500_000_000
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_WORD_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


class RefusedError(Exception):
    pass


class NoTextError(Exception):
    pass


def _pdf(data: bytes) -> Iterator[str]:
    from pypdf import PdfReader

    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise RefusedError("is protected by a password")
    has_text = False
    for number, page in enumerate(reader.pages, 1):
        text = page.extract_text()
        has_text = has_text or bool(text.strip())
        yield f"[Page {number}]\n{text}"
    for name, value in (reader.get_form_text_fields() or {}).items():
        if value:
            has_text = True
            yield f"{name}: {value}"
    if not has_text:
        raise NoTextError


def _word(data: bytes) -> Iterator[str]:
    import docx
    from docx.oxml import parse_xml

    document = docx.Document(io.BytesIO(data))
    yield _word_text(document.element.body).rstrip("\n")
    for relation in document.part.rels.values():
        kind = relation.reltype.rpartition("/")[2]
        if kind not in ("header", "footer", "footnotes", "endnotes", "comments"):
            continue
        if text := _word_text(parse_xml(relation.target_part.blob)).strip():
            yield f"[{kind.capitalize()}]\n{text}"


def _word_text(element: Any) -> str:
    """`Paragraph.text` would leave out tracked insertions, form fields and text boxes."""
    tag = str(element.tag).removeprefix(_WORD)
    if tag == "t":
        return str(element.text or "")
    if tag in ("pPr", "del", "moveFrom", _FALLBACK):
        return ""
    inner = "".join(map(_word_text, element))
    if tag == "tc":
        return inner.strip("\n").replace("\n", " ") + "\t"
    if tag in ("p", "tr"):
        return inner.removesuffix("\t") + "\n"
    return _WORD_MARKS.get(tag, inner)


def _excel(data: bytes) -> Iterator[str]:
    from openpyxl import load_workbook

    results, formulas = (
        load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False)
    )
    has_formulas = _has_formulas(data)
    for sheet, written in zip(results.worksheets, formulas.worksheets, strict=True):
        yield f"[Sheet {sheet.title}]"
        for each in (sheet, written):
            each.reset_dimensions()  # Many programs record them wrongly.
        sources = written.iter_rows(values_only=True) if has_formulas else iter(())
        for row in sheet.iter_rows(values_only=True):
            # A formula that no spreadsheet program has worked out yet has no value.
            pairs = zip(row, next(sources, row), strict=False)
            cells = (_cell(formula if value is None else value) for value, formula in pairs)
            if line := "\t".join(cells).rstrip("\t"):
                yield line


def _has_formulas(data: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        return any(b"</f>" in sheet or b":f>" in sheet for sheet in sheets)


def _cell(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    elif isinstance(value, float):
        value = f"{value:.15g}"  # What Excel shows.
    return "" if value is None else str(value).replace("\n", " ").replace("\t", " ")


def _pieces(data: bytes) -> Iterator[str]:
    if data.startswith(b"%PDF-"):
        return _pdf(data)
    if not data.startswith(b"PK"):
        raise RefusedError("is a binary Office file: an old .doc or .xls, or one with a password")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise RefusedError(f"unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB")
        folders = {name.partition("/")[0] for name in archive.namelist()}
    if "word" in folders:
        return _word(data)
    if "xl" in folders:
        return _excel(data)
    raise RefusedError("is a binary archive, and neither a Word nor an Excel file")


def extract(data: bytes) -> str:
    pieces, length = [], 0
    for piece in _pieces(data):
        pieces.append(piece)
        length += len(piece)
        if length > MAX_CHARACTERS:
            raise RefusedError(f"has over {MAX_CHARACTERS:,} characters")
    return "\n".join(pieces).replace("\0", "") + "\n"


def _limit(seconds: int) -> None:
    """The alarm ends this process even if the server that would have stopped it is gone."""
    if sys.platform != "win32":
        import resource
        import signal

        signal.alarm(seconds)
        with suppress(ValueError, OSError):  # macOS may not take this limit.
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


def main() -> None:
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    sys.modules["numpy"] = None  # type: ignore[assignment]  # openpyxl would load it for nothing.
    while header := requests.readline():
        length, seconds = map(int, header.split())
        _limit(seconds)
        try:
            verdict, text = b"text", extract(requests.read(length))
        except RefusedError as refusal:
            verdict, text = b"refused", str(refusal)
        except NoTextError:
            verdict, text = b"text", ""
        except MemoryError:
            verdict, text = b"refused", "needs too much memory to read"
        except Exception:
            verdict, text = b"refused", "is a binary file that is damaged or of an unknown kind"
        _limit(0)
        answer = text.encode(errors="replace")
        answers.write(b"%s %d\n%s" % (verdict, len(answer), answer))
        answers.flush()


if __name__ == "__main__":
    main()
