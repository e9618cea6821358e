import base64
import codecs
import os
import re
import unicodedata

import pytest

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from tests.files.desk import Desk, fill

NORDIC = "Vi spiser blåbærsyltetøy på Ålesund stasjon, før båten går.\r\nNeste linje.\r\n"


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("中文".encode("gbk"), "中文"),
        ("hi".encode("utf-16"), "hi"),
        (codecs.BOM_UTF16_BE + NORDIC.encode("utf-16-be"), NORDIC),
        (NORDIC.encode("utf-32"), NORDIC),
        (NORDIC.encode("utf-8-sig"), NORDIC),
        (NORDIC.encode("cp1252"), NORDIC),
        (b"\xc5lesund\nx=1\n", "Ålesund\nx=1\n"),
        (b"", ""),
    ],
)
async def test_text_is_read_as_it_was_saved(root, desk, data, text):
    fill(root, {"t": data})
    assert await desk.read("t") == text


async def test_a_guessed_encoding_is_named_and_can_be_overridden(root, desk):
    fill(root, {"t": "Tromsø".encode("cp865"), "wide": "hi".encode("utf-16-le")})
    assert "not UTF-8" in (await desk.call("read_text_file", path="t")).note
    assert await desk.read("t", encoding="CP865") == "Tromsø"
    assert await desk.read("wide", encoding="utf-16-le") == "hi"
    for wrong in ("utf-8", "klingon", "base64", "unicode_escape"):
        with pytest.raises(InvalidError, match="encoding"):
            await desk.read("t", encoding=wrong)


@pytest.mark.parametrize(
    ("text", "part", "shown"),
    [
        ("a" * 1023 + "あ\nb\n", {"head": 1}, "a" * 1023 + "あ"),
        ("b\nあ" + "a" * 1023, {"tail": 1}, "あ" + "a" * 1023),
        ("1\r\n2\r\n3\r\n", {"tail": 2}, "2\r\n3"),
        ("1\r2\r3\r", {"head": 2}, "1\r2"),
        ("1\n2\n", {"head": 10**30}, "1\n2"),
        ("1\x0c2\u20283\n4", {"head": 1}, "1\x0c2\u20283"),
    ],
)
async def test_head_and_tail_give_whole_lines(root, desk, text, part, shown):
    fill(root, {"t": text})
    assert await desk.read("t", **part) == shown


async def test_head_and_tail_exclude_each_other(desk):
    with pytest.raises(InvalidError, match="both head and tail"):
        await desk.read("t", head=1, tail=1)


@pytest.mark.parametrize("text", ["linje på norsk\n" * 20_000, "æ" * 150_000], ids=["many", "one"])
async def test_pages_add_up_to_the_file_and_to_having_seen_it(root, desk, text):
    fill(root, {"t": text})
    pages, offset = [], 0
    while True:
        page = await desk.call("read_text_file", path="t", offset=offset)
        pages.append(page.text)
        [seen] = page.seen
        assert len(page.text) <= 60_000
        assert (seen.start, seen.end, seen.length) == (offset, offset + len(page.text), len(text))
        if not page.note:
            break
        offset = int(re.search(r"offset=(\d+)", page.note)[1])
    assert "".join(pages) == text
    assert (await desk.plan("write_file", path="t", content="")).facts.overwrites == seen.key


async def test_a_file_over_the_limit_still_gives_its_ends(root):
    fill(root, {"log": "".join(f"line {n}\n" for n in range(500_000))})
    desk = Desk(root, max_read_mb=1)
    with pytest.raises(InvalidError, match="max_read_mb"):
        await desk.read("log")
    assert await desk.read("log", head=2) == "line 0\nline 1"
    end = await desk.call("read_text_file", path="log", tail=2)
    assert (end.text, end.seen) == ("line 499998\nline 499999", ())


async def test_a_name_is_found_in_either_unicode_form(root, desk):
    decomposed = unicodedata.normalize("NFD", "Bodø/Gård/Ålesund.txt")
    fill(root, {decomposed: "decomposed"})
    await desk.edit("Bodø/Gård/Ålesund.txt", "decomposed", "edited")
    assert await desk.read("Bodø/Gård/Ålesund.txt") == (root / decomposed).read_text() == "edited"


async def test_an_exact_name_wins_and_an_ambiguous_one_is_refused(root, desk):
    fill(root, {"\u00c5": "composed", "A\u030a": "decomposed"})
    if len(os.listdir(root)) == 1:
        pytest.skip("this disk takes both forms as one name")
    assert [await desk.read("\u00c5"), await desk.read("A\u030a")] == ["composed", "decomposed"]
    with pytest.raises(InvalidError, match="ambiguous"):
        await desk.read("\u212b")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
@pytest.mark.timeout(20)
async def test_a_named_pipe_is_refused_without_waiting(root, desk):
    os.mkfifo(root / "pipe")
    for name in ("read_text_file", "read_media_file", "delete_file"):
        with pytest.raises(InvalidError, match="not a regular file"):
            await desk.call(name, path="pipe")
    with pytest.raises(InvalidError, match="not a regular file"):
        await desk.write("pipe", "x")
    with pytest.raises(FailedError):
        await desk.call("list_directory", path="pipe")
    assert "pipe (not a regular file)" in await desk.text("search_text", path=".", pattern="x")


@pytest.mark.parametrize(
    "path", ["missing", "t/inner", "n" * 300, "\ud800", "a\0b", "folder", "bin"]
)
async def test_what_cannot_be_read_gets_a_reason(root, desk, path):
    fill(root, {"t": "", "folder/x": "", "bin": b"\x7fELF\0\0"})
    with pytest.raises((FailedError, InvalidError), match=r"\. [A-Za-z]"):
        await desk.read(path)


async def test_one_bad_path_does_not_stop_the_others(root, desk):
    fill(root, {"one": "1", "two": "2", "../outside": "private"})
    result = await desk.call("read_multiple_files", paths=["one", "../outside", "no", "two"])
    first, outside, missing, last = result.text.split("\n---\n")
    assert (first, last) == ("one:\n1\n", "two:\n2\n")
    assert outside.startswith("../outside: Error - Access denied")
    assert missing.startswith("no: Error - ")
    assert result.origins == (str(root / "one"), str(root / "two"))
    with pytest.raises(DeniedError):
        await desk.call("read_multiple_files", paths=["../outside"])


async def test_several_files_share_one_page(root):
    fill(root, {"one": "a" * 600, "two": "b" * 600, "three": "c"})
    desk = Desk(root, page_characters=1000)
    result = await desk.call("read_multiple_files", paths=["one", "two", "three"])
    shown = result.text.count("b")
    assert [(seen.end, seen.length) for seen in result.seen] == [(600, 600), (shown, 600)]
    assert f"offset={shown}" in result.note
    assert "paths 3 to 3" in result.note


async def test_media_is_typed_by_its_ending_and_limited(root):
    data = b"\x89PNG\r\n\x1a\n\0\0"
    fill(root, {"p.PNG": data, "large.png": data * 200})
    desk = Desk(root, max_media_mb=0.001)
    [block] = (await desk.call("read_media_file", path="p.PNG")).blocks
    assert (block["mimeType"], base64.b64decode(block["data"])) == ("image/png", data)
    with pytest.raises(InvalidError, match="max_media_mb"):
        await desk.call("read_media_file", path="large.png")
