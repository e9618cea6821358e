"""The example tools, each under its own policy."""

import json
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest

from portvakt import Control, InvalidError, Server
from tests.examples.loopback import json_service
from tests.support.needs import ROOT, program
from tests.support.server import cli, settled, start, unfenced

EXAMPLES = ROOT / "examples"


def test_no_example_is_left_untested():
    found = {policy.parent.name for policy in EXAMPLES.glob("*/policy.toml")}
    assert found == {"accounting", "agent", "calendar", "deploy", "search"}


async def test_invoices_are_the_bound_customers_alone():
    async with Server(EXAMPLES / "accounting/policy.toml") as server:
        call = server.local_client(customer=1).call
        unpaid = (await call("find_invoices", {"status": "unpaid"})).data
        assert [it["number"] for it in unpaid["latest"]] == [1004, 1003]
        assert unpaid["outstanding"] == "4799.30"
        assert (await call("find_invoices", {"issued_from": "2026-12-01"})).data["found"] == 1
        assert (await call("find_invoices", {"customer": "2"})).outcome == "invalid"
        assert (await server.local_client().call("find_invoices")).outcome == "denied"


def test_the_readmes_first_command_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = (EXAMPLES / "README.md").read_text(encoding="utf-8").splitlines()
    command = next(line for line in lines if line.startswith("portvakt "))
    assert "4799.30" in cli(*command.split()[1:]).stdout


def test_the_calendar_follows_repeats_exceptions_and_summer_time(tmp_path):
    file = tmp_path / "calendar.ics"
    sample = (EXAMPLES / "calendar/sample.ics").read_text(encoding="utf-8")
    file.write_text(sample, encoding="utf-8-sig", newline="\r\n")
    policy = EXAMPLES / "calendar/policy.toml"
    with start("--policy", policy, env={"CALENDAR_FILE": str(file)}) as server:
        march = server.call("list_events", first_day="2027-03-08", days=31, time_zone="UTC")
        assert [(unfenced(it["title"]), it["start"], it["end"]) for it in march.data["events"]] == [
            ("Mandagsmøte", "2027-03-15T08:00:00Z", "2027-03-15T08:30:00Z"),
            ("Mandagsmøte", "2027-03-22T08:00:00Z", "2027-03-22T08:30:00Z"),
            ("Call with New York", "2027-03-23T14:00:00Z", "2027-03-23T15:00:00Z"),
            ("Stengt", "2027-03-25", "2027-03-26"),
            ("Mandagsmøte", "2027-03-29T07:00:00Z", "2027-03-29T07:30:00Z"),
            ("Mandagsmøte (flyttet)", "2027-04-06T11:00:00Z", "2027-04-06T11:30:00Z"),
        ]
        (home,) = server.call("list_events", first_day="2027-03-29", days=1).data["events"]
        assert home["start"] == "2027-03-29T09:00:00+02:00"
        for zone in ("Mars/Olympus", "../x", "Europe"):
            assert (
                server.call("list_events", first_day="2027-03-29", time_zone=zone).outcome
                == "invalid"
            )
        file.write_text(sample.replace("WEEKLY", "SECONDLY"), encoding="utf-8")
        assert "too often" in server.call("list_events", first_day="2027-03-29").text


def test_search_against_a_fake_of_searxng(tmp_path):
    hit = {"url": "https://example.org/a", "title": "Ålesund", "content": "En by.", "score": 1.0}
    answers = {
        "Ålesund & co": (200, {"results": [{"url": None}, hit], "unresponsive_engines": []}),
        "nothing": (200, {"results": [], "unresponsive_engines": []}),
        "down": (200, {"results": [], "unresponsive_engines": [["brave", "timeout"]]}),
        "off": (403, "Forbidden"),
        "bad": (400, {"error": "Invalid value"}),
    }

    def searxng(path, headers, body):
        asked = parse_qs(urlsplit(path).query)
        is_json = path.startswith("/search?") and asked["format"] == ["json"]
        return answers[asked["q"][0]] if is_json else (404, "")

    example = EXAMPLES / "search/policy.toml"
    with json_service(searxng) as url:
        policy = tmp_path / "policy.toml"
        policy.write_text(
            f'extends = {json.dumps(str(example))}\n[gate]\nhosts = ["{urlsplit(url).netloc}"]'
        )
        with start("--policy", policy, env={"SEARXNG_URL": url}) as server:
            got = {query: server.call("search_web", query=query) for query in answers}
        with start("--policy", example, env={"SEARXNG_URL": url}) as server:
            assert server.call("search_web", query="unlisted host").outcome == "pending"
    assert [it.outcome for it in got.values()] == ["done", "done", "failed", "failed", "failed"]
    assert unfenced(got["Ålesund & co"].text) == "Ålesund\nhttps://example.org/a\nEn by."
    assert got["Ålesund & co"].meta["trust"] == "open"
    assert "search.formats" in got["off"].text and "Invalid value" in unfenced(got["bad"].text)


def test_a_deploy_waits_for_a_person_every_time(tmp_path):
    clone, live = tmp_path / "clone", tmp_path / "live"

    def git(folder, *arguments):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        command = [program("git"), "-C", folder, *author, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def commit(subject):
        git(clone, "commit", "--allow-empty", "--no-gpg-sign", "-m", subject)
        return git(clone, "rev-parse", "HEAD")

    def deploy(commit, environment="production"):
        return server.call("deploy_code", environment=environment, commit=commit, reason="Asked.")

    git(tmp_path, "init", "clone")
    git(tmp_path, "init", "--bare", "live")
    git(clone, "remote", "add", "production", live)
    first, second = commit("First"), commit("Second")
    policy = tmp_path / "policy.toml"
    policy.write_text(
        f"extends = {json.dumps(str(EXAMPLES / 'deploy/policy.toml'))}\n"
        '[rules.lax]\nverdict = "allow"'
    )
    environment = {"DEPLOY_REPOSITORY": str(clone)}
    with start("--policy", policy, env=environment) as server, Control() as control:
        for wrong in ("main", "--all", f"{first}\n", f"{first}; true", "0" * 40):
            assert deploy(wrong).outcome == "invalid"
        assert deploy(first, "origin").outcome == "invalid"
        held, stale = deploy(first), deploy(second)
        assert (held.outcome, git(live, "branch")) == ("pending", "")
        with pytest.raises(InvalidError, match="each call"):
            control.approve(held.id, by="ola", grant_for="1h")
        control.approve(held.id, by="ola")
        assert settled(server, held.id).outcome == "done"
        control.approve(stale.id, by="ola")
        assert "lapsed" in settled(server, stale.id).text
        assert git(live, "rev-parse", "main") == first

        again = deploy(second)
        (question,) = control.approvals()
        assert "Second" in question.preview and "First" not in question.preview
        control.approve(again.id, by="ola")
        assert settled(server, again.id).outcome == "done"
    assert git(live, "rev-parse", "main") == second
