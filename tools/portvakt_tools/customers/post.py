"""Handing mail to an SMTP server, or to the local folder."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email import policy
from email.header import Header
from email.headerregistry import Address
from email.message import EmailMessage
from functools import partial

import aiosmtplib
import anyio.to_thread

from portvakt_policies.errors import FailedError, SetupError, UnavailableError, UnknownOutcomeError
from portvakt_policies.sections.mail import Smtp
from portvakt_tools.contract import Supplies
from portvakt_tools.customers import unsent


@dataclass(frozen=True, slots=True)
class Letter:
    name: str
    """The unique part of the Message-ID."""
    to: str
    subject: str
    body: str
    customers: tuple[str, ...]


Send = Callable[[Letter], Awaitable[None]]


class Post:
    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._mail = supplies.policy.mail
        self._sender = self._mail.sender or "portvakt@localhost"

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Send]:
        if (smtp := self._mail.smtp) is None:
            yield self._keep
            return
        client, has_delivered = await self._connect(smtp), False

        async def send(letter: Letter) -> None:
            nonlocal client, has_delivered
            try:
                await self._send(client, letter)
            except UnavailableError:
                if client.is_connected or not has_delivered:
                    raise
                # Many servers hang up after a number of messages.
                has_delivered = False
                client = await self._connect(smtp)
                await self._send(client, letter)
            has_delivered = True

        try:
            yield send
            with suppress(aiosmtplib.SMTPException, OSError):
                await client.quit(timeout=2)
        finally:
            client.close()

    def _needs_utf8(self, letter: Letter) -> bool:
        return not (letter.to + self._sender).isascii()

    def _bytes(self, letter: Letter) -> bytes:
        rules = policy.SMTP.clone(utf8=self._needs_utf8(letter), refold_source="none")
        message = EmailMessage(rules)
        mailbox, _, domain = self._sender.rpartition("@")
        message["From"] = Address(self._mail.sender_name, mailbox, domain)
        message["To"] = Address("", *letter.to.rsplit("@", 1))
        # EmailMessage's own folding can drop a space between two encoded words.
        message.set_raw("Subject", Header(letter.subject, header_name="Subject").encode())
        message["Date"] = datetime.now(UTC)
        message["Message-ID"] = f"<{letter.name}@{domain}>"
        message.set_content(letter.body, cte="quoted-printable")
        return message.as_bytes()

    async def _keep(self, letter: Letter) -> None:
        storage, message = self._supplies.storage, self._bytes(letter)
        try:
            await anyio.to_thread.run_sync(
                unsent.keep, storage, letter.name, letter.customers, message
            )
        except OSError as error:
            raise FailedError(f"The message could not be saved: {error.strerror}.") from None

    async def _connect(self, smtp: Smtp) -> aiosmtplib.SMTP:
        password = self._supplies.environment.get(smtp.password_variable)
        if smtp.username and not password:
            raise SetupError(f"Set {smtp.password_variable} to the mail server's password.")
        try:
            trust = await anyio.to_thread.run_sync(
                partial(ssl.create_default_context, cafile=smtp.ca_file)
            )
        except OSError:
            raise SetupError("mail.smtp.ca_file is no readable certificate. Correct it.") from None
        client = aiosmtplib.SMTP(
            hostname=smtp.host,
            port=smtp.used_port,
            username=smtp.username,
            password=password if smtp.username else None,
            use_tls=smtp.security == "tls",
            start_tls=smtp.security == "starttls",
            tls_context=trust,
            local_hostname=self._sender.rpartition("@")[2],
            timeout=smtp.timeout,
        )
        try:
            await client.connect()
            if client.is_ehlo_or_helo_needed:
                await client.ehlo()
        except (aiosmtplib.SMTPException, OSError) as error:
            client.close()
            if isinstance(error, aiosmtplib.SMTPAuthenticationError) and error.code >= 500:
                raise SetupError(
                    "The mail server refuses the login, so nothing was sent. "
                    f"Check mail.smtp.username and {smtp.password_variable}."
                ) from None
            raise UnavailableError(
                "No connection could be made to the mail server, so nothing was sent. "
                "Try again later, or have the operator check [mail.smtp].",
                quoted=str(error),
            ) from None
        return client

    async def _send(self, client: aiosmtplib.SMTP, letter: Letter) -> None:
        message, utf8 = self._bytes(letter), self._needs_utf8(letter)
        if utf8 and client.is_connected and not client.supports_extension("smtputf8"):
            raise FailedError("The mail server lacks SMTPUTF8, which this address needs. Not sent.")
        handed_over = False
        try:
            await client.mail(self._sender, options=["SMTPUTF8"] * utf8, encoding="utf-8")
            await client.rcpt(letter.to, encoding="utf-8")
            handed_over = True
            await client.data(message)
        except (aiosmtplib.SMTPException, OSError) as error:
            code = error.code if isinstance(error, aiosmtplib.SMTPResponseException) else 0
            if 400 <= code < 600:
                with suppress(aiosmtplib.SMTPException, OSError):
                    await client.rset()
                # The server's words often repeat the address, which may be masked.
                refusal = f"The mail server refused the message with code {code}. It was not sent."
                if code < 500:
                    raise UnavailableError(f"{refusal} Try again later.") from None
                raise FailedError(f"{refusal} Check the address.") from None
            client.close()
            if handed_over:
                raise UnknownOutcomeError(
                    "The mail server did not answer, so the message may have been sent."
                ) from None
            raise UnavailableError(
                "The mail server went away, so the message was not sent."
            ) from None
