"""A real SMTP server (aiosmtpd) on loopback, with TLS and login."""

import ssl
from email import message_from_bytes, policy

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.needs import free_port

PASSWORD = "correct horse"


class MailServer:
    def __init__(self, folder, security="starttls", *, utf8=True):
        self.envelopes = []
        self.logins = []
        self.refusals = {}
        self.messages_a_connection = 1000
        self.lose_reply_to = set()
        authority = trustme.CA()
        ca_file = folder / f"ca-{id(self)}.pem"
        authority.cert_pem.write_to_path(ca_file)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        options = {
            "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
            "tls": {"ssl_context": context, "auth_require_tls": False},
            "none": {"auth_require_tls": False},
        }[security]
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=free_port(),
            server_hostname="localhost",
            authenticator=self._authenticate,
            enable_SMTPUTF8=utf8,
            ready_timeout=30,
            **options,
        )
        self.settings = {
            "host": "127.0.0.1",
            "port": self._controller.port,
            "security": security,
            "username": "shop",
            "ca_file": str(ca_file),
        }
        self.environment = {"PORTVAKT_SMTP_PASSWORD": PASSWORD}

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *exception):
        self._controller.stop()

    @property
    def messages(self):
        return [message_from_bytes(one.content, policy=policy.default) for one in self.envelopes]

    @property
    def recipients(self):
        return [envelope.rcpt_tos for envelope in self.envelopes]

    def _authenticate(self, server, session, envelope, mechanism, credentials):
        self.logins.append((credentials.login.decode(), credentials.password.decode()))
        return AuthResult(success=self.logins[-1] == ("shop", PASSWORD), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        session.count = getattr(session, "count", 0) + 1
        if session.count > self.messages_a_connection:
            return "421 Too many messages"
        if address in self.refusals:
            return f"{self.refusals[address]} Not for this mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        if self.lose_reply_to.intersection(envelope.rcpt_tos):
            server.transport.abort()
        return "250 OK"
