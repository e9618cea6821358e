import gzip

import pytest

from portvakt_policies.errors import DeniedError, InvalidError
from tests.files.desk import Desk, fill

TOKEN = "ghp_" + "Zx81Qm7TbV4nLp0Rw9KcHd52YsGf6JuAe3Io"
SETTINGS = f"NAME=shop\nGITHUB_TOKEN={TOKEN}\nPORT=80\n"
KEY = "-----BEGIN {0}-----\nTm90IGEgcmVhbCBrZXksIG9ubHkgYSB0ZXN0IG9mIG9uZS4u\n-----END {0}-----\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_a_secret_survives_reading_editing_and_rewriting(root, desk, encoding):
    fill(root, {".env": SETTINGS.encode(encoding)})
    shown = await desk.read(".env")
    plan = await desk.plan("write_file", path=".env", content=shown.replace("shop", "store"))
    preview = await desk.tools["write_file"].preview(plan)
    await desk.apply("write_file", plan)
    line = shown.splitlines()[1]
    diff = (await desk.edit(".env", f"{line}\nPORT=80", f"PORT=81\n{line}")).text
    assert TOKEN[4:] not in shown + preview + diff
    assert (root / ".env").read_text(encoding) == f"NAME=store\nPORT=81\nGITHUB_TOKEN={TOKEN}\n"


async def test_pages_searches_and_edits_see_only_masked_text(root):
    fill(root, {".env": "#" * 975 + " " + SETTINGS.replace("\n", " ")})
    desk = Desk(root, page_characters=1000)
    pages = [await desk.read(".env", offset=offset) for offset in range(0, 1040, 5)]
    assert not any(TOKEN[at : at + 5] in page for page in pages for at in range(4, 35))
    assert await desk.text("search_text", path=".", pattern=TOKEN[:9]) == "No matches found"
    fill(root, {".env": SETTINGS})
    with pytest.raises(InvalidError, match="Could not find") as refusal:
        await desk.edit(".env", f"TOKEN={TOKEN[:9]}", "x")
    assert "GITHUB_TOKEN" in refusal.value.quoted
    assert TOKEN[4:] not in refusal.value.quoted


async def test_a_placeholder_means_nothing_in_another_file(root, desk):
    fill(root, {".env": SETTINGS})
    with pytest.raises(DeniedError):
        await desk.write("copy", await desk.read(".env"))
    assert not (root / "copy").exists()


async def test_a_change_that_would_expose_or_break_a_secret_is_refused(root, desk):
    text = "password = 'correct-horse-7-battery'\n"
    fill(root, {"t": text})
    placeholder = (await desk.read("t")).split("'")[1]
    for old, new in (("password", "remark"), (placeholder, placeholder[:-3])):
        with pytest.raises(DeniedError):
            await desk.edit("t", old, new)
    for part in (placeholder[:12], placeholder[-8:]):
        with pytest.raises(InvalidError, match="Could not find"):
            await desk.edit("t", part, "x")
    assert (root / "t").read_text() == text


@pytest.mark.parametrize("encoding", ["cp037", "utf-16-le", "utf-16-be"])
async def test_an_encoding_is_no_way_round_the_masks(root, desk, encoding):
    fill(root, {".env": SETTINGS.ljust(100)})
    with pytest.raises(DeniedError):
        await desk.read(".env", encoding=encoding)
    with pytest.raises(DeniedError):
        await desk.edit(".env", "x", "y", encoding=encoding, dryRun=True)
    with pytest.raises(DeniedError):
        await desk.write(".env", await desk.read(".env"), encoding=encoding)


async def test_a_forged_byte_order_mark_is_no_way_round_the_masks(root, desk):
    fill(root, {".env": SETTINGS.ljust(100)})
    with pytest.raises(DeniedError):
        await desk.edit(".env", "NAME", "ÿþNAME", encoding="latin-1")


@pytest.mark.parametrize(
    "data",
    [
        SETTINGS.encode(),
        SETTINGS.encode("utf-16-le"),
        b"\0\1" + SETTINGS.encode(),
        gzip.compress(SETTINGS.encode()),
        b"\x89PNG\0\x9c" + "pwd=blåbær12".encode() + b"\1\xfe",
        b"\xff\xd8\xff\0" + SETTINGS.encode("utf-16-le"),
    ],
    ids=["text", "wide", "binary", "compressed", "comment", "wide comment"],
)
async def test_media_is_no_way_round_the_masks(root, desk, data):
    fill(root, {"picture.png": data})
    with pytest.raises(DeniedError):
        await desk.call("read_media_file", path="picture.png")


async def test_noise_that_spells_a_name_by_chance_does_not_withhold_a_photo(root, desk):
    fill(root, {"photo.jpg": b"\xff\xd8\xff\0\x87a\xf6pWD=\xde\xaa!\x07\xb8\xf8*q\xee\xc61\x1e"})
    assert (await desk.call("read_media_file", path="photo.jpg")).blocks


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("ID_ED25519", "word"),
        (".ssh/work", "word"),
        (".aws/credentials", "word"),
        (".netrc", "word"),
        ("certs/site.p12", "word"),
        ("notes.txt", KEY.format("OPENSSH PRIVATE KEY")),
        ("site.pem", KEY.format("CERTIFICATE") + KEY.format("PRIVATE KEY")),
    ],
)
async def test_keys_and_credential_stores_are_refused(root, desk, path, text):
    fill(root, {path: text})
    (root / "link").symlink_to(path)
    for name, values in (
        ("read_text_file", {"path": path}),
        ("read_text_file", {"path": "link"}),
        ("read_media_file", {"path": path}),
        ("write_file", {"path": path, "content": ""}),
        ("delete_file", {"path": path}),
        ("move_file", {"source": path, "destination": "plain"}),
    ):
        with pytest.raises(DeniedError):
            await desk.call(name, **values)
    found = await desk.text("search_text", path=".", pattern="word|BEGIN", regex=True)
    assert found.startswith("No matches found")
    assert f"{path} (private key or credentials)" in found


async def test_public_keys_certificates_and_hashes_are_read(root, desk):
    files = {
        ".ssh/id_rsa.pub": "ssh-rsa AAAA",
        "site.pem": KEY.format("CERTIFICATE"),
        "uv.lock": f'hash = "sha256:{"3fa9" * 16}"',
    }
    fill(root, files)
    assert {path: await desk.read(path) for path in files} == files
