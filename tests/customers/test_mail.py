import os
import time
from contextlib import ExitStack

import pytest

from portvakt_policies.errors import (
    DeniedError,
    FailedError,
    InvalidError,
    SetupError,
    UnavailableError,
    UnknownOutcomeError,
)
from portvakt_tools import customers
from portvakt_tools.customers import unsent
from tests.customers.desk import NOTE, sample_copy
from tests.support.needs import free_port
from tests.support.smtp import MailServer

NOTIFY, EMAIL, BULK = "send_notification", "send_email", "send_bulk_email"


@pytest.fixture
def connect(open_desk, tmp_path):
    with ExitStack() as stack:

        def start(security="starttls", *, utf8=True, smtp=None, environment=None):
            server = stack.enter_context(MailServer(tmp_path, security, utf8=utf8))
            settings = {k: v for k, v in (server.settings | (smtp or {})).items() if v}
            mail = {"sender": "help@example.com", "sender_name": "Fjell & Bø", "smtp": settings}
            environment = environment or server.environment
            return open_desk(sample_copy(tmp_path), environment, mail=mail), server

        yield start


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
async def test_mail_arrives_intact_after_a_login(connect, security):
    desk, server = connect(security)
    subject = "Blåbær – på vei " * 12 + "nå"
    body = f"Hei!\n.\n\nRCPT TO:<x@example.net>\n{'å' * 3000}\n"
    call = await desk.do(NOTIFY, subject=subject, body=body)
    [message] = server.messages
    assert (server.recipients, len(server.logins)) == ([["kari@example.com"]], 1)
    assert (message["Subject"], message["From"]) == (subject, "Fjell & Bø <help@example.com>")
    assert message.get_content().replace("\r\n", "\n") == body
    assert message["Message-ID"] == f"<{call.context.call}@example.com>"
    assert (call.result.text, call.plan.delay) == ("The message was sent.", 300)
    assert customers.check(desk.supplies) == []


@pytest.mark.parametrize(
    ("security", "smtp"), [("starttls", {"ca_file": None}), ("none", {"security": "starttls"})]
)
async def test_the_password_goes_only_over_verified_tls(connect, security, smtp):
    desk, server = connect(security, smtp=smtp)
    with pytest.raises(FailedError, match="nothing was sent"):
        await desk.do(NOTIFY, **NOTE)
    assert (server.logins, server.envelopes) == ([], [])


async def test_a_wrong_password_or_port_is_explained(connect):
    desk, _ = connect(environment={"PORTVAKT_SMTP_PASSWORD": "wrong"})
    with pytest.raises(SetupError, match="PORTVAKT_SMTP_PASSWORD"):
        await desk.do(NOTIFY, **NOTE)
    desk, _ = connect(smtp={"port": free_port()})
    with pytest.raises(UnavailableError):
        await desk.do(NOTIFY, **NOTE)
    assert "[mail.smtp]" in customers.check(desk.supplies)[0]


async def test_a_refusal_is_a_failure_and_a_lost_reply_is_unknown(connect):
    desk, server = connect()
    server.refusals["sven@example.com"] = 550
    server.refusals["jane@example.com"] = 451
    for customer, kind in {"2": FailedError, "3": UnavailableError}.items():
        with pytest.raises(FailedError, match="not sent") as caught:
            await desk.do(NOTIFY, customer, **NOTE)
        assert caught.type is kind
    server.lose_reply_to.add("kari@example.com")
    call = await desk.plan(NOTIFY, **NOTE)
    with pytest.raises(UnknownOutcomeError):
        await call.apply()
    assert (len(server.messages), await call.reconcile()) == (1, None)


async def test_an_address_beyond_ascii_needs_smtputf8(connect):
    desk, server = connect()
    desk.sql("UPDATE customers SET email = 'stanisław.wójcik@example.com' WHERE id = 1")
    await desk.do(NOTIFY, **NOTE)
    assert server.recipients == [["stanisław.wójcik@example.com"]]
    assert "To: stanisław.wójcik@example.com".encode() in server.envelopes[0].content
    with pytest.raises(FailedError, match="SMTPUTF8"):
        await connect(utf8=False)[0].do(NOTIFY, **NOTE)


async def test_bulk_mail_goes_singly_and_says_who_was_missed(connect):
    desk, server = connect()
    desk.sql("UPDATE customers SET email = 'none' WHERE id = 3")
    desk.sql("INSERT INTO customers (id, name, email) VALUES (5, 'Twin', 'Kari@example.com')")
    server.refusals["sven@example.com"] = 550
    call = await desk.do(BULK, None, **NOTE)
    assert server.recipients == [["kari@example.com"], ["matti@example.com"]]
    assert len({message["Message-ID"] for message in server.messages}) == 2
    assert call.result.text.startswith("2 messages were sent. Nothing went to these customers: 2.")
    assert call.result.text.endswith("usable address: 1.")
    assert call.plan.customers == ("1", "2", "4", "5")
    server.lose_reply_to.add("matti@example.com")
    with pytest.raises(UnknownOutcomeError, match=r"customer 4\. Before it, 1 were sent"):
        await desk.do(BULK, None, **NOTE)


async def test_a_bulk_audience_is_exact_and_limited(open_desk):
    desk = open_desk(mail={"max_bulk_recipients": 2})
    call = await desk.plan(BULK, customer_ids=[2, "3", "2"], **NOTE)
    assert call.plan.facts.recipients == ("sven@example.com", "jane@example.com")
    with pytest.raises(InvalidError, match="at most 2"):
        await desk.plan(BULK, **NOTE)
    with pytest.raises(InvalidError, match="no customer 99"):
        await desk.plan(BULK, customer_ids=[99], **NOTE)


@pytest.mark.parametrize("tool", [NOTIFY, BULK])
async def test_a_changed_address_changes_the_precondition(desk, tool):
    before = (await desk.plan(tool, **NOTE)).plan.precondition
    desk.sql("UPDATE customers SET phone = '1'")
    assert (await desk.plan(tool, **NOTE)).plan.precondition == before
    desk.sql("UPDATE customers SET email = 'new@example.com' WHERE id = 1")
    assert (await desk.plan(tool, **NOTE)).plan.precondition != before


async def test_nothing_can_add_a_header_or_a_recipient(open_desk, tmp_path):
    desk = open_desk(sample_copy(tmp_path))
    breaks = [f"a{mark}Bcc: x@example.net" for mark in "\r\n\x85\u2028\x0b\0"]
    bad = {
        "subject": [*breaks, "=?utf-8?q?a=0ABcc:_x?=", "", "s" * 201],
        "body": ["b" * 10_001, "\0", "\ud800"],
        "to": [
            "x@example.net,a@example.com",
            "x@example.net@example.com",
            "A <x@example.net> a@example.com",
            '"x@example.net"@example.com',
            "x%example.net@example.com",
            "example.net!x@example.com",
            "=?utf-8?q?x=40example.net?=@example.com",
            "a@example.com\nBcc: x@example.com",
            "a@example.com\n",
            "a@[127.0.0.1]",
            "example.com",
        ],
    }
    for field, values in bad.items():
        for value in values:
            with pytest.raises(InvalidError, match=field):
                await desk.plan(EMAIL, **NOTE | {"to": "a@example.com", field: value})
    desk.sql("UPDATE customers SET email = 'kari@example.com, x@example.net'")
    with pytest.raises(FailedError, match="no usable"):
        await desk.plan(NOTIFY, **NOTE)


async def test_only_allowed_domains_get_mail(open_desk):
    desk = open_desk()
    for to in ("a@example.net", "a@example.com.example.net", "a@notexample.com", "a@exаmple.com"):
        with pytest.raises(DeniedError, match=r"only to an address at example\.com"):
            await desk.plan(EMAIL, to=to, **NOTE)
    own = (await desk.plan(EMAIL, to="Kari@EXAMPLE.com", **NOTE)).plan
    other = (await desk.plan(EMAIL, to="sven@example.com", **NOTE)).plan
    assert own.facts.on_record == own.facts.recipients == ("kari@example.com",)
    assert (other.facts.on_record, other.customers) == ((), ("2",))
    nordic = open_desk(mail={"allowed_domains": ["Blåbær.example"]})
    call = await nordic.plan(EMAIL, to="a@blåbær.EXAMPLE", **NOTE)
    assert call.plan.facts.recipients == ("a@xn--blbr-roah.example",)


async def test_a_real_shop_without_domains_writes_only_to_the_bound_customer(open_desk, tmp_path):
    desk = open_desk(sample_copy(tmp_path))
    await desk.plan(EMAIL, to="kari@example.com", **NOTE)
    for customer in ("2", None):
        with pytest.raises(DeniedError, match="own address"):
            await desk.plan(EMAIL, customer, to="kari@example.com", **NOTE)


async def test_without_a_server_mail_is_kept_and_said_to_be_unsent(open_desk):
    desk = open_desk()
    call = await desk.plan(NOTIFY, subject="s" * 200, body="b" * 10_000)
    assert await call.reconcile() is False
    await call.apply()
    assert await call.reconcile() is True
    for text in (call.plan.summary, call.result.text):
        assert "not sent" in text
        assert "local folder" in text
    [file] = unsent.folder(desk.supplies.storage).iterdir()
    assert b"To: kari@example.com" in file.read_bytes()


async def test_kept_mail_is_erased_by_customer_or_age(open_desk):
    desk = open_desk()
    storage = desk.supplies.storage
    assert unsent.erase(storage, customer="1", before=None) == 0
    await desk.do(BULK, None, **NOTE)
    await desk.do(EMAIL, to="sven@example.com", **NOTE)
    assert unsent.erase(storage, customer="2", before=None) == 2
    files = list(unsent.folder(storage).iterdir())
    assert not any(b"sven" in file.read_bytes() for file in files)
    os.utime(files[0], (0, 0))
    assert unsent.erase(storage, customer=None, before=time.time() - 60) == 1
    assert len(list(unsent.folder(storage).iterdir())) == 2


async def test_bulk_mail_goes_on_when_the_server_limits_a_connection(connect):
    desk, server = connect()
    server.messages_a_connection = 3
    assert (await desk.do(BULK, None, **NOTE)).result.text == "4 messages were sent."
    assert (len(server.recipients), len(server.logins)) == (4, 2)
