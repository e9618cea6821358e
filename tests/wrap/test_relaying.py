"""Questions, cancellation, resources and prompts, between any two protocol revisions."""

import pytest

from tests.support.server import FENCE, eventually, rows
from tests.support.upstreams import MODERN, Scripted, bare, echoed, policy, tool, wrap

FORM = {"message": "Which colour?", "requestedSchema": {"type": "object", "properties": {}}}
ELICIT = {"method": "elicitation/create", "params": FORM}
PROMPT = {"role": "user", "content": {"type": "text", "text": "Say hello."}}
SAMPLE = {"method": "sampling/createMessage", "params": {"messages": [PROMPT], "maxTokens": 9}}
BLUE = {"action": "accept", "content": {"colour": "blue"}}
ANSWERS = {
    "resources/list": {"resources": [{"uri": "note://1", "name": "One"}], "nextCursor": "2"},
    "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "note://{n}", "name": "N"}]},
    "resources/read": {"contents": [{"uri": "note://1", "text": "A note."}]},
    "prompts/list": {"prompts": [{"name": "greet", "arguments": [{"name": "who"}]}]},
    "prompts/get": {"description": "A greeting", "messages": [PROMPT]},
    "completion/complete": {"completion": {"values": ["Ann"], "hasMore": False}},
}
ASKED = {
    "resources/read": {"uri": "note://1"},
    "prompts/get": {"name": "greet", "arguments": {"who": "Ann"}},
    "completion/complete": {
        "ref": {"type": "ref/prompt", "name": "greet"},
        "argument": {"name": "who", "value": "A"},
    },
}
UPDATED = {"method": "notifications/resources/updated", "params": {"uri": "note://1"}}
PROMPTS_CHANGED = {"method": "notifications/prompts/list_changed"}
TOOLS = [
    tool("ask", do="ask", question=ELICIT),
    tool("ask_and_save", reads=False, do="ask", question=ELICIT),
    tool("sample", do="ask", question=SAMPLE),
    tool("hang", do="hang"),
    tool("touch", notices=[UPDATED, PROMPTS_CHANGED]),
    tool("link", result={"content": [{"type": "resource_link", "uri": "note://1", "name": "n"}]}),
]
SCRIPT = {
    "answers": ANSWERS | {"resources/subscribe": {}},
    "capabilities": {"resources": {"subscribe": True}, "prompts": {}, "completions": {}},
}
PAIRS = [
    ("2025-06-18", "2024-11-05"),
    ("2025-11-25", MODERN),
    (MODERN, "2025-06-18"),
    (MODERN,) * 2,
]


@pytest.fixture(scope="module", params=PAIRS, ids="-to-".join)
def host(request, tmp_path_factory):
    ours, theirs = request.param
    folder = tmp_path_factory.mktemp("pair")
    upstream = Scripted(folder / "up", *TOOLS, revision=theirs, modern=theirs == MODERN, **SCRIPT)
    env = {"PORTVAKT_HOME": str(folder / "home"), "PORTVAKT_APPROVAL_WAIT": "20"}
    capabilities = {"elicitation": {}, "sampling": {}}
    with wrap(upstream, env=env, revision=ours, capabilities=capabilities) as host:
        host.upstream, host.env, host.revision = upstream, env, ours
        host.answer = lambda request: BLUE
        yield host


def test_the_upstreams_questions_reach_the_user(host):
    host.questions.clear()
    assert echoed(host.call("ask")) == [BLUE, BLUE]
    assert [it["params"]["message"] for it in host.questions] == ["Which colour?"] * 2


def test_a_change_is_approved_once_and_may_then_ask_its_own_questions(host):
    host.questions.clear()
    assert echoed(host.call("ask_and_save")) == [BLUE, BLUE]
    ours, *theirs = [it["params"]["message"] for it in host.questions]
    assert ours.startswith("Portvakt holds") and theirs == ["Which colour?"] * 2


def test_sampling_is_refused(host):
    host.questions.clear()
    assert "Sampling is refused" in host.call("sample").text and host.questions == []


def test_a_cancellation_reaches_the_upstream_under_its_own_id(host):
    def hanging():
        return [it for it in host.upstream.heard() if it["params"]["name"] == "hang"]

    mine = host.begin("tools/call", {"name": "hang"})
    (theirs,) = eventually(hanging)
    cancel = {"method": "notifications/cancelled", "params": {"requestId": mine}}
    host.send({"jsonrpc": "2.0"} | cancel)
    (heard,) = eventually(lambda: host.upstream.heard("notifications/cancelled"))
    assert heard["params"]["requestId"] == theirs["id"]


def test_resources_prompts_and_completion_pass_tagged_and_recorded(host):
    results = {method: host.request(method, ASKED.get(method)) for method in ANSWERS}
    for method, expected in ANSWERS.items():
        assert {key: bare(results[method][key]) for key in expected} == expected
    assert FENCE.fullmatch(results["resources/read"]["contents"][0]["text"])
    assert FENCE.fullmatch(results["prompts/get"]["messages"][0]["content"]["text"])
    recorded = {row["call"]: row["tool"] for row in rows("audit", "list", env=host.env)}
    assert [recorded[it["_meta"]["portvakt"]["call"]] for it in results.values()] == [*ANSWERS]


def test_news_of_resources_and_prompts_is_passed_on(host):
    host.request("prompts/list")
    if host.revision == MODERN:
        wanted = {"resourceSubscriptions": ["note://1"], "promptsListChanged": True}
        host.begin("subscriptions/listen", {"notifications": wanted})
        eventually(lambda: host.told("notifications/subscriptions/acknowledged"))
    else:
        host.request("resources/subscribe", {"uri": "note://1"})
    host.call("touch")
    assert eventually(lambda: host.told(UPDATED["method"]))[0]["uri"] == "note://1"
    eventually(lambda: host.told(PROMPTS_CHANGED["method"]))


def test_a_relayed_question_is_answered_only_once(tmp_path):
    upstream = Scripted(tmp_path / "up", *TOOLS)
    with wrap(upstream, revision=MODERN, capabilities={"elicitation": {}}) as host:
        asked = host.result(host.begin("tools/call", {"name": "ask"}))
        answers = dict.fromkeys(asked["inputRequests"], BLUE)
        retry = {"name": "ask", "requestState": asked["requestState"], "inputResponses": answers}
        assert echoed_text(host.request("tools/call", retry)).count("accept") == 2
        assert (
            "no longer open" in host.response(host.begin("tools/call", retry))["error"]["message"]
        )
    assert len(upstream.heard()) == 1


def echoed_text(result):
    return result["content"][0]["text"]


def test_a_policy_can_allow_sampling_and_forbid_resources(tmp_path):
    upstream = Scripted(tmp_path / "up", *TOOLS, **SCRIPT)
    rules = """
        upstreams.wrapped.sampling = true
        rules.no-prompts = { tools = ["prompts/get"], verdict = "deny" }
    """
    said = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hello."}}
    options = {"revision": "2024-11-05", "capabilities": {"sampling": {}}}
    with wrap(upstream, "--policy", policy(tmp_path, rules), **options) as host:
        host.answer = lambda request: said
        assert echoed(host.call("sample")) == [said, said]
        assert echoed(host.call("ask")) == [{"action": "cancel"}] * 2
        assert "note://1" in host.call("link").text
        for method, params, why in (
            ("prompts/get", {"name": "greet"}, "no-prompts"),
            ("resources/read", {"uri": "https://example.com/?q=1"}, "has to approve"),
        ):
            assert why in host.response(host.begin(method, params))["error"]["message"]
            assert upstream.heard(method) == []
