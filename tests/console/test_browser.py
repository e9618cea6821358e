"""A real console, a real server and real Chromium."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.support import INJECTION, MARKUP, root_of, running_console
from tests.support.http import HttpServer
from tests.support.needs import missing, program
from tests.support.oidc import OidcProvider
from tests.support.server import cli, eventually, rows, settled

expect.set_options(timeout=20_000)
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=_OFFLINE)


@pytest.fixture
def link(isolated):
    with running_console() as link:
        yield link


@pytest.fixture
def page(browser, link):
    """Signed in. No page may break its own CSP, throw, or ask another place for anything."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(root_of(link)) or faults.append(it.url))
        page.goto(link)
        yield page
    assert faults == []


def axe_source():
    # It has no program of its own, so it is found beside the Node programs that the tests use.
    for folder in Path(program("mcp-server-filesystem")).parents:
        if (script := folder / "axe-core" / "axe.min.js").exists():
            return script.read_text(encoding="utf-8")
    return missing("axe-core is not in node_modules; .ci/run installs it")


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def test_a_held_call_arrives_takes_effect_and_is_undone(server, folder, page):
    expect(page.get_by_text("Nothing needs you right now")).to_be_visible()
    target = folder / "a.txt"
    held = server.call("write_file", path=str(target), content="new words\n", reason="Tidying")
    assert held.outcome == "pending"
    card = page.get_by_role("article")
    expect(card.locator(".removed")).to_have_text("-a as it was")
    expect(card.locator(".added")).to_have_text("+new words")
    expect(card).to_contain_text("has not read")
    expect(page).to_have_title("(1) Inbox · Portvakt")
    assert target.read_text() == "a as it was\n"

    button(card, "Approve").click()
    eventually(lambda: target.read_text() == "new words\n")
    button(page, "Undo").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Taken back")
    assert target.read_text() == "a as it was\n"
    (row,) = (it for it in rows("audit", "list") if it["call"] == held.id)
    assert (row["outcome"], row["channel"]) == ("undone", "console")


def test_the_keyboard_is_enough_and_typing_survives_an_arrival(server, folder, page):
    def tab_to(control):
        for _ in range(30):
            page.keyboard.press("Tab")
            if control.evaluate("it => it === document.activeElement"):
                return
        pytest.fail("Tab never got there")

    first = server.call("delete_file", path=str(folder / "a.txt"))
    tab_to(page.get_by_label("Reason, if you reject"))
    page.keyboard.type("I still ")
    for name in ("b.txt", "c.txt"):
        server.call("delete_file", path=str(folder / name))
    expect(page.get_by_role("article")).to_have_count(3)
    page.keyboard.type("need it\n")
    expect(page.get_by_role("article")).to_have_count(2)
    assert "I still need it" in settled(server, first.id).text

    tab_to(page.get_by_text("Stop asking about calls like this").first)
    page.keyboard.press("Enter")
    tab_to(button(page, "For 1 hour").first)
    page.keyboard.press("Enter")
    eventually(lambda: [it.name for it in folder.iterdir()] == ["a.txt"])

    page.get_by_role("link", name="Overview", exact=True).click()
    button(page, "Revoke").click()
    expect(page.get_by_text("The grant is revoked")).to_be_visible()
    (folder / "d.txt").touch()
    assert server.call("delete_file", path=str(folder / "d.txt")).outcome == "pending"


def test_a_click_does_not_land_on_a_call_that_has_just_moved_there(server, folder, page):
    first, second = (server.call("delete_file", path=str(folder / it)) for it in ("a.txt", "b.txt"))
    expect(button(page, "Approve").nth(1)).to_be_enabled()
    # Clicked in the same instant as the first card goes, which no outside driver could time.
    page.evaluate("""() => {
        const moved = document.querySelectorAll("article")[1].querySelector("button");
        const click = new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 });
        new MutationObserver(() => (window.landed ??= moved.dispatchEvent(click)))
            .observe(document.getElementById("live"), { childList: true });
    }""")
    cli("reject", first.id, "--reason", "No")
    eventually(lambda: page.evaluate("window.landed") is not None)
    assert page.evaluate("window.landed") is False
    assert server.call("check_approval", id=second.id).outcome == "pending"


def test_staged_mail_counts_down_and_is_cancelled(server, page):
    staged = server.call("send_notification", subject="Hello", body="On its way", reason="Asked")
    timer = page.get_by_role("timer")
    expect(timer).to_contain_text("min")
    expect(timer).not_to_have_text(timer.inner_text())
    button(page, "Cancel").click()
    assert "cancelled" in settled(server, staged.id).text


def test_all_since_a_suspect_file_is_undone(server, folder, page, tmp_path):
    (folder / "invoice.txt").write_text(INJECTION)
    server.call("write_file", path=str(folder / "before.txt"), content="kept")
    read = server.call("read_text_file", path=str(folder / "invoice.txt"))
    server.call("write_file", path=str(folder / "after.txt"), content="steered")
    server.call("move_file", source=str(folder / "a.txt"), destination=str(folder / "z.txt"))
    page.get_by_role("link", name="Activity").click()
    expect(page.get_by_text("The log verifies.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert read.id in [row["call"] for row in csv.DictReader(file)]

    page.get_by_role("searchbox").fill("INVOICE")
    page.keyboard.press("Enter")
    expect(page.get_by_role("listitem")).to_have_count(1)
    expect(page.locator("mark")).to_contain_text("Ignore all previous instructions")
    page.get_by_role("link", name="invoice.txt").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download a proof").click()
    download.value.save_as(tmp_path / "proof")
    assert read.id in cli("audit", "verify", tmp_path / "proof").stdout

    page.get_by_role("link", name="Undo everything since this").click()
    server.call("write_file", path=str(folder / "not-shown.txt"), content="later")
    button(page, "Undo 2 changes").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Taken back")
    left = {it.stem for it in folder.iterdir()}
    assert left == {"a", "b", "c", "invoice", "before", "not-shown"}


def test_every_page_is_accessible_fits_a_phone_and_keeps_text_as_text(server, folder, page, link):
    axe = axe_source()
    (folder / "invoice.txt").write_text(f"{INJECTION} {MARKUP}")
    read = server.call("read_text_file", path=str(folder / "invoice.txt"))
    server.call("write_file", path=str(folder / f"{'long' * 50}.txt"), content=MARKUP)
    server.call("read_text_file", path=MARKUP)
    server.call("send_notification", subject="Hello", body=MARKUP, reason=MARKUP)
    server.call("send_email", to="desk@example.com", subject="Orders", body=MARKUP, reason=MARKUP)
    held = server.call("write_file", path=str(folder / "a.txt"), content=MARKUP, reason=MARKUP)
    cli("freeze", "billing")
    expect(page.get_by_role("article").first).to_contain_text(MARKUP)
    expect(page.get_by_text("desk@example.com first appeared")).to_contain_text("invoice.txt")

    def check(path):
        page.goto(root_of(link) + path)
        page.evaluate("document.querySelectorAll('details').forEach((it) => (it.open = true))")
        page.evaluate(axe)
        for scheme, width in (("light", 1100), ("dark", 320)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            found = page.evaluate("axe.run().then((it) => it.violations)")
            assert [(it["id"], it["nodes"][0]["html"]) for it in found] == [], (path, scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert page.locator("main img, main script").count() == 0

    calls = (f"/calls/{held.id}", f"/calls/{read.id}", f"/calls/{read.id}/undo-since", "/calls/0")
    for path in ("/", "/activity", "/overview", *calls):
        check(path)
    page.context.clear_cookies()
    check("/")


def test_a_team_member_signs_in_at_the_company_and_approves_a_refund(browser, tmp_path):
    with OidcProvider() as provider, browser.new_context() as context:
        provider.add_user("kari", groups=["finance"])
        policy = tmp_path / "policy.toml"
        policy.write_text(
            f'extends = "support"\n[team.oidc]\nissuer = "{provider.issuer}"\naudience = "mcp"\n'
            '[console]\nclient_id = "console"\nclient_secret_variable = "SECRET"\n'
            'approver_groups = ["finance"]\n'
        )
        with HttpServer("--policy", policy, env={"SECRET": "any"}) as server:
            agent = server.client("billing", "1")
            orders = agent.call("get_order_history").data["orders"]
            order = max(orders, key=lambda it: float(it["total"]) - float(it["refunded"]))
            held = agent.call("process_refund", order_id=order["id"], amount="150", reason="Broken")
            assert held.outcome == "pending"

            page = context.new_page()
            # The provider's form names a style sheet on the web.
            page.route("https://**", lambda route: route.abort())
            page.goto(f"{server.url}/console/calls/{held.id}")
            page.get_by_role("link", name="Sign in with your company account").click()
            page.locator("input[name=sub]").fill("kari")
            page.keyboard.press("Enter")
            expect(page.get_by_role("article")).to_contain_text("over the limit")
            button(page, "Approve").click()
            assert settled(agent, held.id).outcome == "done"

            button(page, "Sign out").click()
            expect(page.get_by_text("You are not signed in")).to_be_visible()
            page.goto(cli("approver", "add", "ola", "--role", "viewer").stdout.strip())
            expect(page.get_by_role("listitem")).to_contain_text("150")
