"""Each parser takes what we write, and nothing near it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portvakt.audit import exports, lines, proofs
from portvakt.audit.checkpoints import KeyChain, open_checkpoint, sign_checkpoint
from portvakt.audit.errors import UnknownKeyError, VerificationError
from portvakt.audit.notes import PublicKey, Signer, to_base64
from portvakt.audit.record import Record
from portvakt.audit.sealing import body_beginning, leaf, read_body, seal
from portvakt.audit.verifying import Anchors
from tests.audit.support import add, fill, open_log
from tests.support.needs import outside_data

SIGNER, NEXT, STRANGER = (Signer("example.com/log", bytes([n]) * 32) for n in range(3))
ROOT = bytes(range(32))
NOTE = sign_checkpoint(SIGNER, 5, ROOT).note

any_text = st.text(st.characters() | st.sampled_from('"\\\0\n\x7f\u2028\ud800%,[]'), max_size=30)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
)


def flipped(data):
    for place in range(len(data)):
        for bit in range(8):
            yield data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :]


@st.composite
def edits(draw, text):
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(any_text) + text[start + draw(st.integers(0, 40)) :]


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    log = open_log(folder / "home")
    fill(log, 1)
    log.rotate()
    call = add(log, outcome="running", arguments={"place": "Ålesund"})
    add(log, "outcome", call=call)
    exports.export(log, folder / "export")
    yield (folder / "export").read_bytes(), proofs.prove(log, call)
    log.database.close()


def test_opens_the_specifications_own_note():
    folder = outside_data("audit/signed-note")
    key = PublicKey.parse((folder / "example.vkey").read_text(encoding="utf-8").strip())
    note = (folder / "example.note").read_text(encoding="utf-8")
    assert key.open(note) == "This is an example message.\n"
    with pytest.raises(VerificationError, match="signature is wrong"):
        key.open(note.replace("an example", "another"))


def test_a_witness_may_add_its_signature_but_not_replace_ours():
    cosignature = STRANGER.sign(SIGNER.key.open(NOTE))
    assert open_checkpoint(NOTE + cosignature.split("\n\n")[1], SIGNER.key).size == 5
    with pytest.raises(UnknownKeyError):
        open_checkpoint(cosignature, SIGNER.key)


@pytest.mark.parametrize(
    ("text", "field"),
    [
        *(
            (f"example.com/log\n{size}\n{to_base64(ROOT)}\n", "size")
            for size in ("05", "+5", "-1", " 5", "5_0", "٥", "9" * 19)
        ),
        (f"example.com/log\n5\n{to_base64(ROOT[1:])}\n", "root"),
        (f"example.com/log\n5\n{to_base64(ROOT)[:-1]}\n", "root"),
        ("example.com/log\n5\n", "lacks"),
        (f"elsewhere\n5\n{to_base64(ROOT)}\n", "origin"),
    ],
)
def test_a_signed_but_malformed_checkpoint_is_refused_by_field(text, field):
    with pytest.raises(VerificationError, match=field):
        open_checkpoint(SIGNER.sign(text), SIGNER.key)


def test_only_the_present_key_can_hand_over():
    handover = sign_checkpoint(SIGNER, 5, ROOT, NEXT.key).note
    chain = KeyChain([str(SIGNER.key), handover])
    assert (chain.current, chain.open_earlier(NOTE).size) == (NEXT.key, 5)
    with pytest.raises(VerificationError, match="retirement"):
        chain.open_earlier(sign_checkpoint(SIGNER, 6, ROOT).note)
    for forged in (NOTE, sign_checkpoint(STRANGER, 5, ROOT, NEXT.key).note):
        with pytest.raises(VerificationError):
            KeyChain([str(SIGNER.key), forged])


def test_no_bit_of_a_checkpoint_or_key_can_change():
    for data in flipped(NOTE.encode()):
        with pytest.raises(VerificationError):
            open_checkpoint(data.decode(errors="replace"), SIGNER.key)
    for data in flipped(str(SIGNER.key).encode()):
        with pytest.raises(VerificationError):
            PublicKey.parse(data.decode(errors="replace"))


def test_no_bit_of_an_export_can_change(evidence, tmp_path):
    path = tmp_path / "export"
    path.write_bytes(evidence[0])
    assert exports.verify_export(path, Anchors()).records == 4
    with open(path, "r+b", buffering=0) as file:
        for data in flipped(evidence[0]):
            file.seek(0)
            file.write(data)
            with pytest.raises(VerificationError):
                exports.verify_export(path, Anchors())


def test_no_bit_of_a_proof_can_change(evidence):
    assert len(proofs.verify_proof(evidence[1], None).records) == 2
    for data in flipped(evidence[1].encode()):
        with pytest.raises(VerificationError):
            proofs.verify_proof(data.decode(errors="replace"), None)


@given(st.data())
def test_edited_text_is_refused_and_never_crashes_a_parser(evidence, data):
    heading = evidence[0].decode().split("\n")[0]
    for original, parse in (
        (NOTE, lambda text: open_checkpoint(text, SIGNER.key)),
        (str(SIGNER.key), PublicKey.parse),
        (evidence[1], lambda text: proofs.verify_proof(text, None)),
        (heading, lambda text: lines.parse_heading(raw(text), lines.EXPORT).open()),
    ):
        if (text := data.draw(edits(original))) != original:
            with pytest.raises(VerificationError):
                parse(text)


def raw(text):
    return text.encode(errors="surrogatepass")


@given(st.data())
def test_a_record_line_has_one_reading(evidence, data):
    original = evidence[0].decode().split("\n")[1]
    if (text := data.draw(edits(original))) != original:
        assert lines.parse_record(raw(text)) != lines.parse_record(raw(original))


@given(any_json, any_json)
def test_a_heading_with_any_json_in_it_is_refused(keys, checkpoint):
    with pytest.raises(VerificationError):
        lines.Heading(lines.EXPORT, keys, checkpoint).open()


@given(any_text, any_text, any_text, st.dictionaries(any_text, any_json, max_size=3))
def test_any_record_becomes_one_line_of_strict_json(tool, session, customer, body):
    record = Record("c", "call", "a", tool, "r", "done", {**body, "session": session}, (customer,))
    header, (_, customers, stored_session, user, _, text) = seal(record, 7, "now")
    assert list(json.loads(leaf(header).encode()))[-3:] == ["rule", "outcome", "seal"]
    assert json.loads(text.encode(), parse_constant=pytest.fail)["session"] == stored_session
    assert text.startswith(body_beginning(customers, stored_session, user))
    assert len((leaf(header) + text).splitlines()) == 1
    assert "\0" not in leaf(header) + text + customers + stored_session


def test_awkward_values_are_recorded():
    nested = []
    for _ in range(5000):
        nested = [nested]
    body = {"huge": 10**5000, "deep": nested, "bytes": b"\xff", "large": "x" * 3_000_000, "n": 1}
    stored = read_body(seal(Record("c", "call", "", "", "", "", body), 0, "now")[1][-1])
    assert (stored["huge"], stored["n"]) == ("1" + "0" * 5000, 1)
    assert stored["large"]["bytes"] == 3_000_002
    assert "nested too deeply" in str(stored["deep"])
