"""The real SDK and the real tools, against a scripted fake of the Messages API."""

import json
import os
import subprocess
import sys

from portvakt_tools.weather import stand_in
from tests.examples.loopback import json_service
from tests.support.needs import ROOT
from tests.support.server import rows

KEY = "made-up-key"
THINKING = {"type": "thinking", "thinking": "Look it up.", "signature": "c2lnbmVk"}
CALLS = [
    {"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {"place": "Ålesund"}},
    {"type": "tool_use", "id": "toolu_2", "name": "send_email", "input": {"to": "a@example.net"}},
]


def run_agent(tmp_path, model_says, key=KEY):
    requests = []

    def messages_api(path, headers, body):
        if (path, headers["Authorization"]) != ("/v1/messages", f"Bearer {KEY}"):
            return 401, {"type": "error", "error": {"type": "authentication_error", "message": ""}}
        requests.append(body)
        stop_reason, content = model_says(body["messages"])
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return 200, message | {"content": content, "stop_reason": stop_reason, "usage": usage}

    with json_service(messages_api) as api, stand_in.serve() as weather:
        # Built from nothing, so that no real key, profile, proxy or address can be picked up.
        environment = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ} | {
            "HOME": str(tmp_path),
            "USERNAME": "tester",
            "PYTHONUTF8": "1",
            "ANTHROPIC_API_KEY": key,
            "ANTHROPIC_BASE_URL": api,
            "PORTVAKT_HOME": os.environ["PORTVAKT_HOME"],
            "PORTVAKT_MET_URL": weather,
        }
        command = [sys.executable, ROOT / "examples/agent/agent.py"]
        done = subprocess.run(
            command, env=environment, capture_output=True, encoding="utf-8", timeout=120
        )
    return done, requests


def test_it_answers_from_the_forecast_and_is_refused_the_rest(tmp_path):
    def model_says(messages):
        if len(messages) == 1:
            return "tool_use", [THINKING, *CALLS]
        day = json.loads(messages[-1]["content"][0]["content"])
        text = f"{day['place']}: opptil {day['temperature_max_c']} grader."
        return "end_turn", [{"type": "text", "text": text}]

    done, requests = run_agent(tmp_path, model_says)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Ålesund") and done.stdout.endswith("opptil 9.0 grader.\n")
    first, second = requests
    assert first["model"] == "claude-opus-5-5" and "<untrusted-" in first["system"]
    assert first["messages"][0]["content"] == "Hva blir været i Ålesund i morgen?"
    offered = {it["name"]: it["input_schema"] for it in first["tools"]}
    assert offered.keys() == {"get_weather", "calculate", "check_approval"}
    assert offered["get_weather"]["required"] == ["place"]
    _, said, results = second["messages"]
    assert said == {"role": "assistant", "content": [THINKING, *CALLS]}
    answered = [(it["tool_use_id"], it["is_error"]) for it in results["content"]]
    assert answered == [("toolu_1", False), ("toolu_2", True)]
    logged = {(row["tool"], row["outcome"]) for row in rows("audit", "list")}
    assert logged >= {("get_weather", "done"), ("send_email", "denied")}
    assert rows("token", "list") == []


def test_a_call_that_was_cut_short_does_not_run(tmp_path):
    done, _ = run_agent(tmp_path, lambda _: ("max_tokens", CALLS[:1]))
    assert (done.returncode, done.stderr) == (1, "The model stopped early: max_tokens.\n")


def test_a_missing_key_is_named(tmp_path):
    done, _ = run_agent(tmp_path, None, key="")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "ANTHROPIC_API_KEY" in done.stderr
