import json

from hypothesis import given
from hypothesis import strategies as st

from portvakt.hosts.jsonc import JsonDocument

GAPS = ["", " ", "\n  ", '// note, "}\n', "/* note ] */", "\n// note\n\n", " /* note\n*/ "]
texts = st.text('a/*,"\\}ø ', max_size=4)
values = st.recursive(
    st.none() | st.integers(0, 9) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(texts, values, max_size=4), texts, values, st.data())
def test_edits_agree_with_a_dictionary_and_keep_every_comment(content, key, value, data):
    def gap():
        return data.draw(st.sampled_from(GAPS))

    members = [f"{gap()}{json.dumps(k)}: {json.dumps(v)}{gap()}" for k, v in content.items()]
    comma = "," * (bool(members) and data.draw(st.booleans()))
    text = f"{gap()}{{{','.join(members)}{comma}{gap()}}}{gap()}"
    document = JsonDocument(text)
    document.set([key], value)
    content[key] = value
    for gone in data.draw(st.permutations(list(content))):
        assert JsonDocument(document.text).read() == content
        document.delete([gone])
        del content[gone]
    assert JsonDocument(document.text).read() == {}
    assert document.text.count("note") == text.count("note")
