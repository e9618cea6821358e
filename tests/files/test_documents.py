import datetime
import io
import zipfile

import docx
import openpyxl
import pypdf
import pytest
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from portvakt_policies.errors import DeniedError, FailedError
from tests.files.desk import Desk, fill
from tests.files.test_secrets import TOKEN


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def names(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf(text, password=None, repeat=1):
    writer = pypdf.PdfWriter()
    page = writer.add_blank_page(600, 800)
    font = names(
        Subtype=NameObject("/Type1"),
        BaseFont=NameObject("/Helvetica"),
        Encoding=NameObject("/WinAnsiEncoding"),
    )
    page[NameObject("/Resources")] = names(Font=names(F=font))
    stream = StreamObject()
    stream.set_data(f"BT /F 12 Tf 50 700 Td ({text}) Tj ET\n".encode("cp1252") * repeat)
    page.replace_contents(stream.flate_encode())
    if password:
        writer.encrypt(password)
    return saved(writer.write)


def word(text):
    document = docx.Document()
    document.add_paragraph(text)
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Vare", "Pris"
    document.add_paragraph("Slutt")
    document.sections[0].header.paragraphs[0].text = "Utkast"
    return saved(document.save)


def excel(text):
    book = openpyxl.Workbook()
    book.active.title = "Salg"
    book.active.append([text, None, 0.1 + 0.2, datetime.date(2026, 5, 17), "=C1*2"])
    book.create_sheet("Kjøp").append([7])
    return saved(book.save)


async def test_documents_are_read_and_searched(root, desk):
    fill(root, {"a.PDF": pdf("Blåbær"), "b.docx": word("Blåbær"), "c.xlsx": excel("Blåbær")})
    fill(
        root, {"locked.pdf": pdf("Blåbær", "pw"), "scan.pdf": pdf(""), "torn.docx": word("")[:900]}
    )
    found, skipped = (await desk.text("search_text", path=".", pattern="blåbær")).split("Skipped:")
    assert found.count("Blåbær") == 3
    assert skipped.split("\n")[1:] == [
        "locked.pdf (is protected by a password)",
        "scan.pdf (has no text, and may be a scan)",
        "torn.docx (is a binary file that is damaged or of an unknown kind)",
    ]
    assert await desk.read("a.PDF") == "[Page 1]\nBlåbær\n"
    assert await desk.read("b.docx") == "Blåbær\nVare\tPris\nSlutt\n[Header]\nUtkast\n"
    assert (
        await desk.read("c.xlsx")
        == "[Sheet Salg]\nBlåbær\t\t0.3\t2026-05-17\t=C1*2\n[Sheet Kjøp]\n7\n"
    )


@pytest.mark.parametrize("make", [pdf, word, excel])
async def test_secrets_in_documents_are_masked_whatever_the_name(root, desk, make):
    fill(root, {"picture.png": make(f"Bruk {TOKEN} her")})
    text = await desk.read("picture.png")
    assert "Bruk" in text
    assert TOKEN[4:] not in text
    with pytest.raises(DeniedError):
        await desk.call("read_media_file", path="picture.png")


@pytest.mark.timeout(60)
async def test_a_slow_document_is_stopped(root):
    fill(root, {"slow.pdf": pdf("x", repeat=1_000_000)})
    with pytest.raises(FailedError, match="within 1 seconds"):
        await Desk(root, document_time=1).read("slow.pdf")


async def test_a_document_that_unpacks_too_far_is_refused(root, desk):
    with zipfile.ZipFile(root / "large.docx", "w") as archive:
        archive.writestr("word/document.xml", "")
        archive.filelist[0].file_size = 10**9
    with pytest.raises(FailedError, match="unpacks to over"):
        await desk.read("large.docx")
