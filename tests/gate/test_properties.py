from dataclasses import replace
from urllib.parse import urlsplit

import httpx2
from hypothesis import given, settings
from hypothesis import strategies as st

from portvakt_policies.gate import Knowledge, Reading, questions
from portvakt_policies.gate.addresses import parse_url
from portvakt_policies.sections.gate import Gate
from portvakt_policies.vocabulary import Effect, Facts, Trust

PEOPLE = ["ann@a.no", "bo@a.no", "eve@b.no", "Kari"]
URLS = ["https://a.no/", "https://a.no/x", "www.b.no", "https://c.b.no/y"]


def some(values):
    return st.lists(st.sampled_from(values), max_size=2, unique=True).map(tuple)


texts = some([*URLS, *PEOPLE, "one two three four five", "six seven eight nine ten"]).map(" ".join)
bounds = st.sampled_from([(), (("repo", "a"),), (("repo", "b"),)])
readings = st.builds(
    Reading,
    st.just("call"),
    st.just("source"),
    st.just(Trust.OPEN),
    texts,
    some(PEOPLE),
    st.booleans(),
    bounds,
)
histories = st.lists(readings, max_size=3).map(tuple)
calls = st.builds(
    Facts,
    st.sampled_from([Effect.MESSAGE, Effect.MESSAGE, Effect.FETCH, Effect.WRITE]),
    recipients=some(PEOPLE),
    urls=some(URLS),
    text=texts,
    bound=bounds,
)
parties, hosts = some([*PEOPLE, "*@a.no"]), some(["a.no", "*.b.no"])


def asked(facts, gate, read):
    found = questions(facts, gate, Knowledge(read))
    return {(each.rule, subject) for each in found for subject in each.subjects or ("",)}


@given(calls, parties, hosts, histories, readings)
def test_reading_more_allows_only_the_links_of_established_authors(facts, who, where, read, more):
    gate = Gate(established=who, hosts=where)
    lifted = asked(facts, gate, read) - asked(facts, gate, (*read, more))
    if more.authors and not more.suspicious and who:
        assert {rule for rule, _ in lifted} <= {"new-host", "unvouched-link"}
        assert all(subject.removeprefix("host:") in more.text for _, subject in lifted)
    else:
        assert not lifted


@given(calls, parties, parties, hosts, hosts, histories)
def test_a_narrower_policy_never_allows_more(facts, who, more_people, where, more_hosts, read):
    wide = Gate(established=who + more_people, hosts=where + more_hosts)
    assert asked(facts, wide, read) <= asked(facts, Gate(established=who, hosts=where), read)


@given(calls, parties, histories)
def test_a_scanner_finding_only_tightens(facts, who, read):
    gate, flagged = Gate(established=who), tuple(replace(each, suspicious=True) for each in read)
    assert asked(facts, gate, read) <= asked(facts, gate, flagged)


pieces = ["a.no", "b.no", "ß", "Ü", "。", "@", ":", "443", "/", "\\", "#", "?", ".", "%2e", "\t"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(pieces), min_size=1, max_size=5).map("".join))
def test_an_accepted_url_has_the_host_that_the_http_client_would_reach(rest):
    if url := parse_url(f"https://{rest}"):
        theirs = urlsplit(str(httpx2.URL(f"https://{rest}")))
        assert url.host.partition(":")[0] == theirs.hostname.removesuffix(".")


@given(st.text(), st.text(), st.text())
def test_any_text_is_judged_and_a_stranger_always_asks(text, recipient, url):
    facts = Facts(Effect.MESSAGE, recipients=(recipient,), urls=(url,), text=text)
    found = asked(facts, Gate(), (Reading("call", "", Trust.OPEN, text),))
    assert {"new-recipient", "new-host"} <= {rule for rule, _ in found}
