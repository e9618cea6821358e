import json
from base64 import b64decode
from hashlib import sha256

import pytest

from portvakt.audit import merkle
from portvakt.audit.errors import VerificationError
from tests.support.needs import outside_data

LEAVES = [bytes([number]) for number in range(34)]


def root(start, end):
    """RFC 6962's definition, word for word."""
    if end - start == 1:
        return sha256(b"\0" + LEAVES[start]).digest()
    split = max(2**power for power in range(8) if 2**power < end - start)
    return sha256(b"\1" + root(start, start + split) + root(start + split, end)).digest()


def accepts(check, *arguments):
    try:
        check(*arguments)
    except VerificationError:
        return False
    return True


def vectors(kind):
    files = sorted(outside_data(f"audit/rfc6962/{kind}").rglob("*.json"))
    assert len(files) == 98
    for file in files:
        vector = json.loads(file.read_text(encoding="utf-8"))
        yield file, vector, [b64decode(node) for node in vector["proof"] or []]


def test_agrees_with_the_published_inclusion_vectors():
    for file, vector, proof in vectors("inclusion"):
        leaf, top = (b64decode(vector[name] or "") for name in ("leafHash", "root"))
        valid = accepts(
            merkle.check_inclusion, vector["leafIdx"], vector["treeSize"], leaf, proof, top
        )
        assert valid != vector["wantErr"], file


def test_agrees_with_the_published_consistency_vectors():
    for file, vector, proof in vectors("consistency"):
        old, new = (b64decode(vector[name] or "") for name in ("root1", "root2"))
        valid = accepts(merkle.check_consistency, vector["size1"], old, vector["size2"], new, proof)
        assert valid != vector["wantErr"], file


def test_a_growing_tree_has_the_defined_root():
    peaks = []
    assert merkle.fold(peaks) == sha256().digest()
    for size, leaf in enumerate(LEAVES):
        merkle.grow(peaks, size, merkle.leaf_hash(leaf))
        assert merkle.fold(peaks) == root(0, size + 1)


def damaged(proof):
    for place, node in enumerate(proof):
        yield [*proof[:place], bytes([node[0] ^ 1]) + node[1:], *proof[place + 1 :]]
    yield [*proof, bytes(32)]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 13, 32, 33])
def test_every_proof_holds_and_no_damaged_one_does(size):
    top = root(0, size)
    for index in range(size):
        leaf, old = root(index, index + 1), root(0, index + 1)
        proof = [root(*span) for span in merkle.inclusion_spans(index, size)]
        merkle.check_inclusion(index, size, leaf, proof, top)
        for bad in damaged(proof):
            assert not accepts(merkle.check_inclusion, index, size, leaf, bad, top)
        proof = [root(*span) for span in merkle.consistency_spans(index + 1, size)]
        merkle.check_consistency(index + 1, old, size, top, proof)
        for bad in damaged(proof):
            assert not accepts(merkle.check_consistency, index + 1, old, size, top, bad)
