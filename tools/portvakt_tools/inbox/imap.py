"""One folder on an IMAP server, opened read-only. Everything here blocks."""

import logging
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from portvakt_policies.errors import FailedError
from portvakt_policies.sections.inbox import Inbox
from portvakt_tools.inbox.headers import FIELDS, MAX_HEADER_BYTES, Headers, read_headers

_HEADERS = f"BODY.PEEK[HEADER.FIELDS ({' '.join(FIELDS)})]<0.{MAX_HEADER_BYTES}>"
# A search is answered in one line, and imaplib takes no more than a megabyte.
_SEARCH_WINDOW = 50_000


@dataclass(frozen=True, slots=True)
class Entry:
    id: int
    unread: bool
    size: int
    headers: Headers


class Folder:
    def __init__(self, client: IMAPClient, count: int) -> None:
        self._client = client
        self._count = count

    def candidates(
        self, *, party: str | None, words: str, unread_only: bool, before: int | None
    ) -> Iterator[int]:
        """Ids, newest first. Servers match loosely, so the caller has to check each one."""
        criteria = ["UNDELETED", *(["UNSEEN"] if unread_only else [])]
        criteria += _in_any(("FROM", "TO", "CC"), party or "")
        criteria += _in_any(("FROM", "TO", "CC", "SUBJECT"), words)
        charset = None if "".join(criteria).isascii() else "UTF-8"
        for last in range(self._count, 0, -_SEARCH_WINDOW):
            window = f"{max(last - _SEARCH_WINDOW + 1, 1)}:{last}"
            found = self._client.search([window, *criteria], charset)
            yield from sorted((id for id in found if not before or id < before), reverse=True)

    def entries(self, ids: Sequence[int]) -> Iterator[Entry]:
        found = self._client.fetch(ids, ["FLAGS", "RFC822.SIZE", _HEADERS])
        for id in ids:
            if b"RFC822.SIZE" in (item := found.get(id, {})):
                unread = b"\\Seen" not in item[b"FLAGS"]
                yield Entry(id, unread, item[b"RFC822.SIZE"], read_headers(_content(item)))

    def message(self, id: int, max_bytes: int) -> bytes:
        return _content(self._client.fetch([id], [f"BODY.PEEK[]<0.{max_bytes}>"]).get(id, {}))


def _content(item: dict[bytes, Any]) -> bytes:
    return next((value for key, value in item.items() if key.startswith(b"BODY[") and value), b"")


def _in_any(fields: Sequence[str], text: str) -> list[str]:
    # The client sends brackets and line breaks unquoted, so only a harmless run is sent.
    run = max(re.findall(r"[\w.@+-]+", text), key=len, default="")
    if not run:
        return []
    return ["OR"] * (len(fields) - 1) + [word for name in fields for word in (name, run)]


@contextmanager
def open_folder(settings: Inbox, password: str, name: str) -> Iterator[Folder]:
    try:
        with _connect(settings) as client:
            if settings.security == "starttls":
                client.starttls(_trust(settings))
            credentials = f"{settings.user}{password}"
            # LOGIN can carry only printable ASCII.
            simple = credentials.isascii() and credentials.isprintable()
            (client.login if simple else client.plain_login)(settings.user, password)
            yield Folder(client, _examine(client, name))
    except (IMAPClientError, OSError) as error:
        said = str(error).replace(password, "…")[:300]
        raise FailedError(_explain(error, settings), quoted=said) from None


def _connect(settings: Inbox) -> IMAPClient:
    if settings.security == "unsafe-plaintext":
        logging.getLogger(__name__).warning("The IMAP password and mail travel unencrypted.")
    tls = settings.security == "tls"
    return IMAPClient(
        settings.host,
        settings.port,
        ssl=tls,
        ssl_context=_trust(settings) if tls else None,
        timeout=settings.timeout,
    )


@cache
def _system_trust() -> ssl.SSLContext:
    """Not shared with fetching, which makes its context announce HTTP."""
    from httpx2 import create_ssl_context  # Unlike `ssl`, it knows the macOS keychain.

    return create_ssl_context()


def _trust(settings: Inbox) -> ssl.SSLContext:
    try:
        if settings.ca_file is None:
            return _system_trust()
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError:
        raise FailedError(
            "The certificates to trust could not be read. "
            "The operator should check ca_file in the policy's [inbox] table."
        ) from None


def _examine(client: IMAPClient, name: str) -> int:
    try:
        return int(client.select_folder(name, readonly=True)[b"EXISTS"])
    except IMAPClientAbortError:
        raise
    except IMAPClientError as error:
        raise FailedError(
            f"The mail folder {name!r} could not be opened. "
            "The operator should check folders in the policy's [inbox] table.",
            quoted=str(error)[:300],
            rule="mail-folder",
        ) from None


def _explain(error: Exception, settings: Inbox) -> str:
    if isinstance(error, LoginError):
        fault = "refused the login"
        keys = f"{settings.password_env} (some providers need an app password), and user"
    elif isinstance(error, ssl.SSLCertVerificationError):
        fault, keys = "has a certificate that could not be verified", "host and ca_file"
    else:
        fault, keys = "could not be reached, or did not answer properly", "host, port and security"
    return (
        f"The mail server {fault}. The operator should check {keys} in the policy's [inbox] table."
    )
