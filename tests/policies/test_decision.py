from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portvakt_policies.decision import Evidence, ToolRules
from portvakt_policies.errors import DeniedError
from portvakt_policies.hours import is_open
from portvakt_policies.patterns import path_matches
from portvakt_policies.policy import Policy
from portvakt_policies.sections.rules import Limit
from portvakt_policies.vocabulary import Effect, Facts, Money, Question

RUNS, ASKS, DENIED = range(3)
BUDGET = {"budget": {"budget": 100, "currency": "usd"}}


def verdict(rules, facts, arguments=None, evidence=None, limits=BUDGET):
    policy = Policy(agents={"a": {"permissions": ["p"]}}, rules=rules, limits=limits)
    try:
        tool = ToolRules(policy, "a", "tool", "p", facts.effect)
        return (
            ASKS if tool.decide(arguments or {}, facts, evidence or Evidence()).questions else RUNS
        )
    except DeniedError:
        return DENIED


def refund(amount, currency="USD", order="1"):
    return Facts(Effect.MONEY, money=Money(Decimal(amount), currency, "c", order, Decimal(500)))


@pytest.mark.parametrize(
    ("facts", "evidence", "expected"),
    [
        (refund(100), Evidence(), RUNS),
        (refund("100.01"), Evidence(), ASKS),
        (refund(60), Evidence(spent={"order": Decimal(60)}), ASKS),
        (refund(60), Evidence(spent={"customer": Decimal(60)}), ASKS),
        (refund(60), Evidence(spent={"order": Decimal(450)}), DENIED),
        (refund(1), Evidence(tainted=True), ASKS),
        (refund(1, currency="NOK"), Evidence(), ASKS),
        (refund(1, order=""), Evidence(), ASKS),
        (Facts(Effect.WRITE), Evidence(tainted=True, alerts=("odd",)), RUNS),
        (Facts(Effect.READ), Evidence(tainted=True, alerts=("odd",)), RUNS),
        (Facts(Effect.MESSAGE), Evidence(alerts=("odd",)), ASKS),
        (Facts(Effect.DELETE), Evidence(), ASKS),
    ],
)
def test_what_asks_by_default(facts, evidence, expected):
    assert verdict({}, facts, evidence=evidence) == expected


def test_deny_beats_ask_beats_allow():
    rules = {name: {"verdict": name} for name in ("allow", "ask", "deny")}
    delete = Facts(Effect.DELETE)
    assert [verdict(dict(list(rules.items())[:n]), delete) for n in (1, 2, 3)] == [
        RUNS,
        ASKS,
        DENIED,
    ]


def test_allow_answers_only_the_effects_own_question_unless_it_names_more():
    hook = Facts(Effect.DELETE, concerns=(Question("runs-code", "", ("tool:",)),))
    grave = Facts(Effect.DELETE, concerns=(Question("high-risk", "", waivable=False),))
    naming = {"r": {"verdict": "allow", "answers": ["runs-code", "high-risk", "budget"]}}
    assert verdict({"r": {"verdict": "allow"}}, hook) == ASKS
    assert [verdict(naming, facts) for facts in (hook, grave, refund(101))] == [RUNS, ASKS, ASKS]


@pytest.mark.parametrize("odd", [None, "many", {"n": 1}, [], [1, 99], "NaN"])
def test_a_value_that_a_condition_cannot_judge_never_helps_the_caller(odd):
    deny = {"r": {"verdict": "deny", "arguments": {"n": {"above": 10}}}}
    allow = {"r": {"verdict": "allow", "arguments": {"n": {"at_most": 10}}}}
    assert (
        verdict(deny, Facts(Effect.READ), {"n": 1}),
        verdict(allow, Facts(Effect.DELETE), {"n": 1}),
    ) == (RUNS, RUNS)
    assert verdict(deny, Facts(Effect.READ), {"n": odd}) == DENIED
    assert verdict(allow, Facts(Effect.DELETE), {"n": odd}) == ASKS


@pytest.mark.parametrize(
    "url", ["https://BÜCHER.de/", "http://xn--bcher-kva.de.:81/a", "https://a@other.example/"]
)
def test_a_denied_host_is_denied_in_any_spelling(url):
    rules = {"r": {"verdict": "deny", "hosts": ["bücher.de"]}}
    assert verdict(rules, Facts(Effect.FETCH, urls=(url,))) == DENIED
    assert verdict(rules, Facts(Effect.FETCH, urls=("https://other.example/",))) == RUNS


def test_path_patterns_cover_what_is_below_and_follow_links(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    inside = str(tmp_path.resolve() / "real" / "Lønn" / ".env")
    for patterns in (["*.env"], ["LØNN"], ["lønn/**"], [str(tmp_path / "link")], ["!other"]):
        assert path_matches(inside, patterns)
    for patterns in (["løn"], [str(tmp_path / "rea")], ["real", "!lønn"], []):
        assert not path_matches(inside, patterns)


@pytest.mark.parametrize(
    ("hours", "local", "expected"),
    [
        ("08:00-17:00", "2027-03-26 08:00", True),
        ("08:00-17:00", "2027-03-26 17:00", False),
        ("08:00-17:00", "2027-03-27 12:00", False),
        ("08:00-17:00", "2027-04-02 08:00", True),
        ("22:00-06:00", "2027-03-27 05:59", True),
        ("22:00-06:00", "2027-03-26 05:59", False),
        ("22:00-06:00", "2027-03-26 12:00", False),
    ],
)
def test_hours_are_local_and_a_night_belongs_to_its_evening(hours, local, expected):
    moment = datetime.fromisoformat(local).replace(tzinfo=ZoneInfo("Europe/Oslo"))
    fridays = Limit(hours=hours, days=["Friday"], timezone="europe/oslo")
    assert is_open(fridays, moment.timestamp()) is expected


def rules_with(verdicts):
    conditions = {
        "effects": st.lists(st.sampled_from(Effect), max_size=3),
        "paths": st.lists(st.sampled_from(["/a", "/a/b", "*.txt"]), max_size=2),
        "arguments": st.just({"n": {"above": 5}}),
        "answers": st.just(["tainted", "anomaly"]),
    }
    if "allow" not in verdicts:
        conditions["tainted"] = st.booleans()
    return st.fixed_dictionaries({"verdict": st.sampled_from(verdicts)}, optional=conditions)


policies = st.dictionaries(
    st.sampled_from("xyz"), rules_with(["allow"]) | rules_with(["ask", "deny"])
)
calls = st.builds(refund, st.integers(1, 600)) | st.builds(
    Facts,
    st.sampled_from(Effect),
    paths=st.lists(st.sampled_from(["/a/b/c.txt", "/a/d", "/e"]), max_size=2).map(tuple),
)
arguments = st.fixed_dictionaries({}, optional={"n": st.integers(0, 10) | st.text(max_size=1)})


@settings(max_examples=300)
@given(policies, rules_with(["ask", "deny"]), calls, arguments, st.booleans())
def test_a_narrower_policy_never_allows_more(rules, stricter, facts, arguments, tainted):
    case = (facts, arguments, Evidence(tainted=tainted))
    before = verdict(rules, *case)
    without_allows = {name: rule for name, rule in rules.items() if rule["verdict"] != "allow"}
    assert verdict(rules | {"new": stricter}, *case) >= before
    assert verdict(without_allows, *case) >= before
    assert verdict(rules, *case, limits={"budget": {"budget": 10, "currency": "USD"}}) >= before


@settings(max_examples=300)
@given(policies, calls, arguments)
def test_more_evidence_never_allows_more(rules, facts, arguments):
    clean = Evidence()
    worse = {"tainted": True, "alerts": ("odd",), "repeats": "1", "spent": {"order": Decimal(90)}}
    for name, value in worse.items():
        after = verdict(rules, facts, arguments, replace(clean, **{name: value}))
        assert after >= verdict(rules, facts, arguments, clean)
