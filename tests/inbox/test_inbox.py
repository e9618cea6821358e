"""list_mail and read_mail against Dovecot. Only the look-up of a customer's address is a stub."""

import re
import socket
import uuid
from email.message import EmailMessage

import pytest

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from portvakt_tools import inbox
from tests.support.dovecot import PASSWORD, PLAIN_PASSWORD, Dovecot
from tests.web.calling import SECRET, call, supplies


@pytest.fixture(scope="module")
def dovecot():
    server = Dovecot()
    yield server
    server.stop()


class Account:
    def __init__(self, server):
        user = uuid.uuid4().hex
        self.settings, self.client = server.settings(user), server.client(user)

    def supplies(self, password=PLAIN_PASSWORD, **settings):
        return supplies({"PORTVAKT_IMAP_PASSWORD": password}, inbox=self.settings | settings)

    def add(self, head="From: ola@shop.test", body="Hello", folder="INBOX"):
        self.client.append(folder, f"{head}\n\n{body}".encode())

    async def list(self, settings=(), **values):
        return await call(inbox.build(self.supplies(**dict(settings)))[0], **values)

    async def ids(self, **values):
        return [int(id) for id in re.findall(r"(?m)^id: (\d+)", (await self.list(**values)).text)]

    async def read(self, id=1, settings=(), **values):
        return await call(inbox.build(self.supplies(**dict(settings)))[1], id=id, **values)


@pytest.fixture
def account(dovecot):
    account = Account(dovecot)
    with account.client:
        yield account


@pytest.fixture
def customers(monkeypatch):
    async def address(customer):
        return {"1": "Kari@shop.test"}.get(customer)

    monkeypatch.setattr("portvakt_tools.customers.address_lookup", lambda _: address)


def test_without_a_server_there_are_no_tools_and_no_faults():
    assert inbox.build(supplies()) == inbox.check(supplies()) == []


def test_without_a_password_there_are_no_tools_and_the_fault_is_named(account):
    assert inbox.build(account.supplies(password="")) == []
    assert "PORTVAKT_IMAP_PASSWORD is not set" in inbox.check(account.supplies(password=""))[0]


def test_every_way_to_log_in(account, dovecot):
    for settings in (
        {},
        {"security": "starttls", "port": dovecot.port},
        {"security": "unsafe-plaintext", "port": dovecot.port},
        {"user": "nordic", "password": PASSWORD},
    ):
        assert inbox.check(account.supplies(**settings)) == []


def test_faults_name_their_fix(account, dovecot):
    for settings, fix in (
        ({"password": "wrong"}, "PORTVAKT_IMAP_PASSWORD"),
        ({"ca_file": None}, "could not be verified"),
        ({"ca_file": None, "security": "starttls", "port": dovecot.port}, "could not be verified"),
        ({"ca_file": str(dovecot.root / "missing")}, "ca_file"),
        ({"port": dovecot.port}, "port and security"),
        ({"folders": ["INBOX", "Missing"]}, "'Missing' could not be opened"),
    ):
        (fault,) = inbox.check(account.supplies(**settings))
        assert fix in fault


async def test_a_silent_server_fails_the_call(account):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(FailedError):
        await account.list({"port": silent.getsockname()[1], "timeout": 0.2})


async def test_mail_is_read_and_stays_unread(account):
    account.add("From: Ola <ola@shop.test>\nSubject: =?iso-8859-1?q?Bl=E5b=E6r?=")
    assert (
        await account.list()
    ).text == "id: 1 (unread)\nFrom: Ola <ola@shop.test>\nSubject: Blåbær"
    result = await account.read()
    assert result.text == "From: Ola <ola@shop.test>\nSubject: Blåbær\n\nHello"
    assert (result.source, result.authors) == ("mail from ola@shop.test", ())
    account.client.select_folder("INBOX", readonly=True)
    assert account.client.get_flags([1]) == {1: (b"\\Recent",)}


async def test_listing_pages_searches_and_filters(account):
    assert (await account.list()).note == "No mail was found."
    for subject in ("Ordre på vei", "Faktura", "PÅ lager: ordre (2)"):
        account.add(f"From: ola@shop.test\nSubject: {subject}")
    account.client.select_folder("INBOX")
    account.client.add_flags([2], ["\\Seen"])
    assert "before=2" in (await account.list(limit=2)).note
    assert await account.ids(limit=2) == [3, 2]
    assert await account.ids(before=2) == [1]
    assert await account.ids(unread_only=True) == [3, 1]
    assert await account.ids(search="på") == await account.ids(search="ORDRE ola") == [3, 1]
    assert await account.ids(search="(2)") == [3]
    assert await account.ids(search='x"\r\nA1 LOGOUT {5}') == []


async def test_a_long_search_stops_and_can_go_on(account, monkeypatch):
    monkeypatch.setattr("portvakt_tools.inbox.tools.MAX_EXAMINED", 2)
    monkeypatch.setattr("portvakt_tools.inbox.imap._SEARCH_WINDOW", 2)
    for subject in ("order x", "order", "order"):
        account.add(f"Subject: {subject}")
    assert "before=2" in (await account.list(search="order x")).note
    assert await account.ids(search="order x", before=2) == [1]


async def test_only_the_operators_folders_can_be_read(account):
    account.client.create_folder("Søppel")
    account.add(folder="Søppel")
    with pytest.raises(InvalidError, match="Choose from: INBOX"):
        await account.read(folder="Søppel")
    assert (
        "Hello" in (await account.read(1, {"folders": ["INBOX", "Søppel"]}, folder="søppel")).text
    )


async def test_a_bound_session_sees_only_its_customers_mail(account, customers):
    theirs = [
        "From: Kåre J. Nordmann <KARI@shop.test>",
        'From: help@shop.test\nTo: a@b.test,\n "Nordmann, Kari" <kari@shop.test>',
        "From: help@shop.test\nCc: friends: kari@shop.test;",
    ]
    others = [
        "From: makari@shop.test",
        "From: kari@shop.test.other.test",
        'From: "kari@shop.test" <per@other.test>',
        "From: kari@shop.test <per@other.test>",
        "From: kari@shop.test)<per@other.test>",
        "From: per@other.test (kari@shop.test)",
        "From: =?utf-8?q?=3Ckari@shop.test=3E=2C?= <per@other.test>",
        "From: \u212aari@shop.test",
        "From: per@other.test\nReply-To: kari@shop.test\nSubject: kari@shop.test",
        "From: " + "(" * 3000 + "kari@shop.test",
    ]
    for head in theirs + others:
        account.add(head)
    assert await account.ids(customer="1") == [3, 2, 1]
    assert len(await account.ids()) == 13
    assert "Kåre" in (await account.read(1, customer="1")).text
    refusals = set()
    for id in [*range(4, 14), 999]:
        with pytest.raises(InvalidError) as caught:
            await account.read(id, customer="1")
        refusals.add((str(caught.value), caught.value.quoted, caught.value.rule))
    assert len(refusals) == 1


async def test_a_customer_without_an_address_sees_nothing(account, customers):
    account.add()
    for attempt in (account.list, account.read):
        with pytest.raises(DeniedError):
            await attempt(customer="2")


async def test_secrets_are_masked_before_paging_and_searching(account):
    account.add(f"Subject: {SECRET}", SECRET)
    first, rest = await account.read(max_length=22), await account.read(start_index=22)
    assert first.text + rest.text == "Subject: [masked]\n\n[masked]"
    assert first.masked and "start_index=22" in first.note
    assert SECRET not in (await account.list()).text
    assert await account.ids(search=SECRET[:8]) == []


async def test_a_header_cannot_pose_as_another_message(account):
    account.add("From: <obey me>\nSubject: =?utf-8?q?a=0A=0Aid:_7=1B?=")
    assert (await account.list()).text.endswith("\nSubject: a id: 7")
    assert (await account.read()).source == "mail from an unclear sender"


async def test_html_only_mail_in_a_legacy_charset(account):
    account.add(
        "Content-Type: text/html; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable",
        "<p>Bl=E5b=E6r <b>n=E5</b></p><p hidden>unseen</p>",
    )
    result = await account.read()
    assert result.text.strip() == "Blåbær **nå**" and "hidden text" in result.note


@pytest.mark.parametrize(("plain", "shown"), [("Plain words", "Plain words"), (" ", "Rich words")])
async def test_one_alternative_is_shown_and_attachments_are_only_named(account, plain, shown):
    message = EmailMessage()
    message.set_content(plain)
    message.add_alternative("<p>Rich words</p>", subtype="html")
    message.add_attachment("inside", filename="kvittering-å.txt")
    account.client.append("INBOX", message.as_bytes())
    text = (await account.read()).text
    assert text == f"Attachment: kvittering-å.txt (text/plain)\n\n{shown}"


async def test_a_file_name_in_bare_utf8(account):
    account.add('Content-Type: application/pdf; name="blåbær.pdf"')
    assert (await account.read()).text == "Attachment: blåbær.pdf (application/pdf)"


async def test_a_large_message_is_cut_with_a_note(account):
    account.add(body="ååå " * 5000)
    result = await account.read(1, {"max_bytes": 1001})
    assert result.text.endswith("ååå ååå") and len(result.text) < 1001
    assert "first 1001" in result.note


async def test_endless_nesting_is_refused(account):
    level = "Content-Type: multipart/mixed; boundary=b{0}x\n\n--b{0}x\n"
    account.add("".join(map(level.format, range(2000))))
    with pytest.raises(FailedError, match="levels"):
        await account.read()


async def test_a_damaged_charset_does_not_lose_the_text(account):
    account.add("Content-Type: text/plain; charset*=utf%00-8''x", "Blåbær")
    assert (await account.read()).text.strip() == "Blåbær"
