"""Mail that tells approvers of held calls. It only points to the console, and decides nothing."""

import logging
import os
import re
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from portvakt.actions import action as actions
from portvakt.actions import decisions, views
from portvakt.actions.action import Action, Stage
from portvakt.actions.decisions import Approver
from portvakt.inert import inert_line
from portvakt.store.database import StoreError
from portvakt_policies.errors import PortvaktError, UnavailableError
from portvakt_policies.sections.mail import mail_address
from portvakt_policies.sections.team import Team

if TYPE_CHECKING:
    from portvakt.runtime import Runtime

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 30
"""Between two mails to one person, so that a busy agent cannot fill an inbox."""
_MOST_LISTED = 20
_LINK_MARK = re.compile(r"[.。．｡](?=[^\W\d])|\.\d+\.(?=\d)|:(?=[^\s\d])|\\\\")


class ApproverMail:
    """A listener for `Runtime.on_news`."""

    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._owed: defaultdict[str, list[str]] = defaultdict(list)
        """Calls to tell of, by address. An address is here for as long as a task serves it."""

    async def __call__(self, event: str, action: Action) -> None:
        if event != "held":
            return
        for address in recipients(action, self._runtime.configuration.policy.team):
            if address not in self._owed:
                self._runtime.start_soon(self._serve, address)
            self._owed[address].append(action.id)

    async def _serve(self, address: str) -> None:
        owed = self._owed[address]
        try:
            await anyio.sleep(0.2)  # Calls that were held together go in one mail.
            while batch := owed[:]:
                try:
                    await self._send(address, batch)
                except PortvaktError as error:
                    logger.error("Could not mail an approver: %s", error)
                    if isinstance(error, UnavailableError | StoreError):
                        batch = []
                del owed[: len(batch)]
                await anyio.sleep(PAUSE_SECONDS)
        finally:
            del self._owed[address]

    async def _send(self, address: str, ids: list[str]) -> None:
        from portvakt_tools.customers.post import Letter, Post

        configuration, wanted = self._runtime.configuration, set(ids)
        waiting = await self._runtime.ledger.read(actions.unfinished, slow=True)
        held = [it for it in waiting if it.id in wanted and it.state is Stage.HELD]
        if not held:
            return
        count = "A call waits" if len(held) == 1 else f"{len(held)} calls wait"
        parts = [_entry(it, configuration.policy.team.public_url) for it in held[:_MOST_LISTED]]
        if held[_MOST_LISTED:]:
            parts.append(f"And {len(held) - _MOST_LISTED} more.")
        parts.append("Read the exact effect before you decide. Answering this mail does nothing.")
        customers = tuple({customer for it in held for customer in it.details.customers})
        subject = f"Portvakt: {count.lower()} for your decision"
        async with Post(configuration.supplies).opened() as send:
            await send(
                Letter(os.urandom(12).hex(), address, subject, "\n\n".join(parts), customers)
            )


def recipients(action: Action, settings: Team) -> list[str]:
    if not (settings.mail_approvers or settings.mail_groups):
        return []
    named: list[str] = []
    for name in (name for allowed in action.terms.approvers for name in allowed):
        if name.startswith("group:"):
            named += settings.mail_groups.get(name.removeprefix("group:"), ())
        elif "*" not in name:
            with suppress(ValueError):
                named.append(mail_address(name))

    def may_decide(address: str) -> bool:
        groups = tuple(group for group, each in settings.mail_groups.items() if address in each)
        return decisions.objection(action, Approver(address, "console", groups)) is None

    return [*filter(may_decide, dict.fromkeys(named))] or list(settings.mail_approvers)


def _entry(action: Action, public_url: str | None) -> str:
    where = f"{public_url}/console/calls/{action.id}" if public_url else None
    return "\n".join(
        (
            f"Agent {action.agent} wants to use {_defused(action.tool)} "
            f"({views.risk(action)} risk, rule {_defused(action.rule)}).",
            f"  | {_defused(action.details.summary)}",
            f"Decide: {where or f'portvakt approvals {action.id}'}",
        )
    )


def _defused(text: str) -> str:
    """One short line in which a mail program finds nothing to link. Ours is the only link."""
    return _LINK_MARK.sub(lambda mark: f"{mark[0][:-1]}[{mark[0][-1]}]", inert_line(text)[:300])
