import pytest
from pydantic import ValidationError

from portvakt_policies.errors import InvalidError
from portvakt_policies.sections.labels import Label
from portvakt_policies.vocabulary import Effect, Trust
from portvakt_tools.labels import facts_of

MAIL = Label(
    effect="message",
    audience=("to", "copies.address"),
    text=("body",),
    unsent=("thread",),
    attachments=("files",),
)
COMMIT = Label(effect="write", bound=("owner", "repo"), paths=("files.path",))
VIEW = Label(effect="read", urls=("url",))


def concerns(label, arguments):
    return [question.rule for question in facts_of(label, arguments).concerns]


def test_an_empty_label_assumes_the_worst():
    assert (facts_of(Label(), {}).effect, Label().trust) == (Effect.IRREVERSIBLE, Trust.OPEN)


def test_the_audience_is_gathered_from_strings_lists_and_objects():
    facts = facts_of(MAIL, {"to": ["a@a.no", 42], "copies": [{"address": "b@b.no"}], "files": []})
    assert (facts.recipients, facts.concerns) == (("a@a.no", "42", "b@b.no"), ())


def test_every_other_string_of_a_message_is_outgoing_text():
    arguments = {"to": "a", "body": "Hi", "thread": "t", "x": [{"key": "deep", "bare": None}]}
    assert facts_of(MAIL, arguments).text.split() == ["Hi", "key", "deep", "bare"]


def test_an_address_in_an_argument_that_the_label_forgot_is_a_recipient():
    arguments = {"to": "a", "bcc": ["eve@evil.net"], "body": "b@b.no"}
    assert facts_of(MAIL, arguments).recipients == ("a", "eve@evil.net")


@pytest.mark.parametrize(
    "odd", [{"to": {"address": "e"}}, {"to": True}, {"to": ["a", 1.5]}, {"copies": "e"}]
)
def test_an_audience_of_an_odd_shape_asks(odd):
    assert concerns(MAIL, {"to": "a"} | odd) == ["odd-arguments"]


def test_an_attachment_asks():
    assert concerns(MAIL, {"to": "a", "files": [{"id": 7}]}) == ["attachment"]


def test_a_change_must_name_its_place():
    facts = facts_of(COMMIT, {"repo": "r", "owner": "o", "files": [{"path": "a", "body": "b"}]})
    assert facts.bound == (("owner", "o"), ("repo", "r"))
    assert (facts.paths, facts.text, facts.concerns) == (("a",), "", ())
    assert concerns(COMMIT, {"owner": "o"}) == ["odd-arguments"]


def test_a_read_that_visits_an_address_is_a_fetch():
    assert facts_of(VIEW, {"url": None}).effect is Effect.READ
    assert facts_of(VIEW, {"url": {"href": "x"}}).effect is Effect.FETCH
    facts = facts_of(VIEW, {"url": "a.no", "header": "secret", "limit": 5})
    assert (facts.effect, facts.urls, facts.text) == (Effect.FETCH, ("a.no",), "secret")


def test_a_fixed_audience_is_on_record_and_others_are_not():
    label = Label(effect="message", audience=("guests",), fixed_audience=("me",))
    facts = facts_of(label, {"guests": ["eve"]})
    assert (facts.recipients, facts.on_record) == (("me", "eve"), ("me",))


def test_deep_nesting_is_refused():
    nested = "text"
    for _ in range(2000):
        nested = [nested]
    with pytest.raises(InvalidError, match="nest"):
        facts_of(MAIL, {"body": nested})


@pytest.mark.parametrize(
    "table", [{"effect": "write", "audience": ["to"]}, {"text": ["a"], "unsent": ["a"]}]
)
def test_a_label_that_contradicts_itself_is_refused(table):
    with pytest.raises(ValidationError):
        Label(**table)
