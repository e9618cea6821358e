"""The `list_mail` and `read_mail` tools."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from pydantic import Field

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from portvakt_policies.vocabulary import Trust
from portvakt_tools.contract import Context, Plan, Result, Supplies
from portvakt_tools.typed import Arguments, ReadTool
from portvakt_tools.web.paging import Document, PagedArguments

if TYPE_CHECKING:
    from portvakt_tools.inbox.imap import Entry, Folder

ValueT = TypeVar("ValueT")

MAX_EXAMINED = 1000
_MAX_ID = 2**32 - 1
_MAX_LISTED_LINE = 300
_CONNECTIONS = 4  # Servers allow an account about ten, for all its programs together.


class Reader:
    """Runs some work on a folder, telling it whose mail the session may see."""

    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        self.settings = supplies.policy.inbox
        self.mask = supplies.masks.mask

    async def run(
        self, folder: str | None, context: Context, work: Callable[["Folder", str | None], ValueT]
    ) -> ValueT:
        name = self._folder(folder)
        party = None if context.customer is None else await self._address(context.customer)
        password = self._supplies.environment[self.settings.password_env]

        def in_thread() -> ValueT:
            from portvakt_tools.inbox.imap import open_folder  # Slow to import.

            with open_folder(self.settings, password, name) as opened:
                return work(opened, party)

        try:
            async with asyncio.timeout(self.settings.timeout), self._turns:
                return await asyncio.to_thread(in_thread)
        except TimeoutError:
            raise FailedError(
                f"Reading mail timed out after {self.settings.timeout:g} s. Try later; "
                "the operator can raise timeout in the policy's [inbox] table."
            ) from None

    def _folder(self, asked: str | None) -> str:
        folders = self.settings.folders
        if not asked or asked in folders:
            return asked or folders[0]
        for name in folders:
            if name.casefold() == asked.casefold():
                return name
        raise InvalidError(f"That folder cannot be read. Choose from: {', '.join(folders)}.")

    @cached_property
    def _look_up(self) -> Callable[[str], Awaitable[str | None]]:
        from portvakt_tools.customers import address_lookup

        return address_lookup(self._supplies)

    async def _address(self, customer: str) -> str:
        address = await self._look_up(customer)
        if not address or "@" not in address:
            raise DeniedError(
                "This session's customer has no e-mail address on record, so no mail is theirs. "
                "Tell the user.",
                rule="customer-scope",
            )
        return address


class ListArguments(Arguments):
    folder: str | None = Field(default=None, max_length=500, description="The folder to list.")
    search: str = Field(
        default="",
        max_length=200,
        description="Words that must all be in the sender, recipients or subject.",
    )
    unread_only: bool = Field(default=False, description="Leave out mail that has been read.")
    limit: int = Field(default=20, ge=1, le=100, description="The most messages to list.")
    before: int | None = Field(
        default=None, ge=1, le=_MAX_ID, description="List only ids below this, to go further back."
    )


class ListMail(ReadTool[ListArguments]):
    name = "list_mail"
    permission = "mail.read"
    trust = Trust.OPEN
    arguments = ListArguments

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.description = (
            "List mail, newest first, with the ids that read_mail takes. "
            f"Folders (the first is the default): {', '.join(reader.settings.folders)}."
        )

    async def apply(self, plan: Plan[ListArguments], context: Context) -> Result:
        return await self._reader.run(plan.work.folder, context, partial(self._list, plan.work))

    def _list(self, asked: ListArguments, folder: "Folder", party: str | None) -> Result:
        ids = folder.candidates(
            party=party, words=asked.search, unread_only=asked.unread_only, before=asked.before
        )
        words = asked.search.casefold().split()
        found: list[str] = []
        last = note = ""
        for examined, entry in enumerate(_entries(folder, ids, max(asked.limit + 1, 20))):
            if examined == MAX_EXAMINED:
                note = f"Stopped after {examined} messages. Go on with before={entry.id + 1}."
                break
            if party is not None and not entry.headers.involve(party):
                continue
            # Matching masked text keeps a search from spelling out a secret letter by letter.
            text = self._reader.mask("\n".join(entry.headers.lines))
            if not all(word in text.casefold() for word in words):
                continue
            if len(found) == asked.limit:
                note = f"For older mail, call again with before={last}."
                break
            last = str(entry.id)
            lines = [_shortened(line) for line in text.split("\n")]
            found.append("\n".join([f"id: {last}{' (unread)' if entry.unread else ''}", *lines]))
        return Result(
            "\n\n".join(found),
            note=note or ("" if found else "No mail was found."),
            source="list of mail",
            masked=True,
        )


def _entries(folder: "Folder", ids: Iterator[int], at_once: int) -> Iterator["Entry"]:
    while batch := list(islice(ids, at_once)):
        yield from folder.entries(batch)


def _shortened(line: str) -> str:
    return line if len(line) <= _MAX_LISTED_LINE else line[:_MAX_LISTED_LINE] + "…"


class ReadArguments(PagedArguments):
    id: int = Field(ge=1, le=_MAX_ID, description="The message's id, from list_mail.")
    folder: str | None = Field(
        default=None, max_length=500, description="The folder that it was listed in."
    )


class ReadMail(ReadTool[ReadArguments]):
    name = "read_mail"
    description = (
        "Read one message as text. It stays unread. Attachments are named but not included. "
        "The sender that a message shows can be forged."
    )
    permission = "mail.read"
    trust = Trust.OPEN
    arguments = ReadArguments

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    async def apply(self, plan: Plan[ReadArguments], context: Context) -> Result:
        asked = plan.work
        document = await self._reader.run(asked.folder, context, partial(self._read, asked.id))
        return document.page(asked)

    def _read(self, id: int, folder: "Folder", party: str | None) -> Document:
        from portvakt_tools.inbox.bodies import read_body

        entry = next(folder.entries([id]), None)
        if entry is None or (party is not None and not entry.headers.involve(party)):
            raise InvalidError(
                "There is no such message in this folder. Take an id from list_mail."
            )
        limit = self._reader.settings.max_bytes
        cut = entry.size > limit
        body = read_body(folder.message(id, limit), cut=cut)
        if cut:
            body.notes.append(
                f"Only the first {limit} of the message's {entry.size} bytes were read, "
                "so later text and attachments are missing."
            )
        head = [*entry.headers.lines, *(f"Attachment: {name}" for name in body.attachments)]
        return Document(
            self._reader.mask("\n\n".join(["\n".join(head), *body.texts])),
            self._reader.mask(f"mail from {entry.headers.sender or 'an unclear sender'}"),
            tuple(dict.fromkeys(body.notes))[:5],
        )
