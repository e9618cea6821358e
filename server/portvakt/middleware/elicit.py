"""Asking the host's user, where the host can and the policy lets that person decide."""

import asyncio
import logging
import os
import time
from collections import defaultdict

from portvakt.actions import action as actions
from portvakt.actions import decisions, grants, views
from portvakt.actions.action import Action, MovedOnError, Stage
from portvakt.actions.decisions import Approver
from portvakt.middleware.call import Answer, Call, Form, Host
from portvakt.store.database import Transaction

logger = logging.getLogger(__name__)

# Some hosts offer elicitation, then decline without showing anyone. Nobody reads this fast.
INSTANT_SECONDS = 0.7
_OPEN_SECONDS = 15 * 60
_MAX_MESSAGE = 20_000
_REACH = {
    "this call only": None,
    "such calls for 1 hour": grants.Reach(seconds=3600),
    "the next 50 such calls": grants.Reach(calls=50),
    "such calls from now on": grants.Reach(),
}


def approver_of(call: Call) -> Approver:
    return Approver(call.session.user or "the host's user", "host")


def may_ask(call: Call, action: Action) -> bool:
    host = call.request.host
    return (
        host is not None
        and host.asks != "never"
        and action.state is Stage.HELD
        and decisions.objection(action, approver_of(call)) is None
        # A dialog that shows only a part of the effect would get a yes to the rest.
        and len(action.details.preview) <= _MAX_MESSAGE
    )


def form_for(action: Action) -> Form:
    properties = {}
    if grants.is_grantable(action.questions):
        properties["allow"] = {
            "type": "string",
            "title": "Allow",
            "description": f"Such calls: {action.tool} {views.grant_scope(action)}",
            "enum": list(_REACH),
            "default": next(iter(_REACH)),
        }
    message = f"Portvakt holds this call. Accept to let it run.\n\n{views.describe(action)}"
    return Form(message, {"type": "object", "properties": properties})


async def issue_ticket(call: Call, action: Action) -> str:
    """The SDK's request state can be replayed, so each question gets a ticket that works once."""

    def issue(transaction: Transaction) -> str:
        current = actions.get(transaction, action.id)
        if current.state is not Stage.HELD or current.questions != action.questions:
            return "spent"  # What is about to be shown is no longer the question.
        # A repeat asks the same, and must not void the answer to a dialog that is still open.
        current.details.ticket = current.details.ticket or os.urandom(16).hex()
        current.details.asked = transaction.now
        actions.save(transaction, current, Stage.HELD)
        return current.details.ticket

    return await call.ledger.commit(issue)


async def take_answer(call: Call, action: Action, ticket: str, answer: Answer) -> bool:
    """Returns whether a person decided."""

    def take(transaction: Transaction) -> bool:
        current = actions.get(transaction, action.id)
        if current.state is not Stage.HELD or not ticket or current.details.ticket != ticket:
            return False
        current.details.ticket = ""
        actions.save(transaction, current, Stage.HELD)
        if answer.action == "accept":
            grantable = grants.is_grantable(current.questions)
            reach = _REACH.get(str(answer.content.get("allow"))) if grantable else None
            decisions.approve(transaction, action.id, approver_of(call), reach)
            return True
        if (
            answer.action == "decline"
            and transaction.now - current.details.asked >= INSTANT_SECONDS
        ):
            decisions.reject(transaction, action.id, approver_of(call), "")
            return True
        return False

    try:
        return await call.ledger.commit(take, sync=True)
    except MovedOnError:
        return False


class Dialogs:
    """Live questions. One outlives its call, so that an answer after the wait still counts."""

    def __init__(self) -> None:
        self._open: dict[str, asyncio.Task[None]] = {}
        self._turns: defaultdict[str, list[asyncio.Task[None]]] = defaultdict(list)

    def open(self, call: Call, host: Host, action: Action) -> "asyncio.Task[None]":
        if (dialog := self._open.get(action.id)) is None:
            queue = self._turns[action.session]
            # One at a time, since the first answer may be a grant that covers the rest.
            dialog = asyncio.create_task(
                self._ask(call, host, action, queue[-1] if queue else None)
            )
            self._open[action.id] = dialog
            queue.append(dialog)
            dialog.add_done_callback(lambda done: self._forget(action, done))
        return dialog

    def is_open(self, action_id: str) -> bool:
        return action_id in self._open

    def close(self) -> None:
        for dialog in self._open.values():
            dialog.cancel()

    def _forget(self, action: Action, dialog: "asyncio.Task[None]") -> None:
        del self._open[action.id]
        self._turns[action.session].remove(dialog)
        if not self._turns[action.session]:
            del self._turns[action.session]
        if not dialog.cancelled() and (error := dialog.exception()):
            logger.warning("Could not ask about call %s: %s", action.id, error)

    @staticmethod
    async def _ask(
        call: Call, host: Host, action: Action, after: "asyncio.Task[None] | None"
    ) -> None:
        async def still_held() -> bool:
            current = await call.ledger.read(lambda t: actions.get(t, action.id))
            return current.state is Stage.HELD

        if after is not None:
            await asyncio.wait([after])
        if not await still_held():
            return
        ticket = await issue_ticket(call, action)
        asking = asyncio.create_task(host.ask(form_for(action)))
        deadline = time.monotonic() + _OPEN_SECONDS
        try:
            while not asking.done() and time.monotonic() < deadline and await still_held():
                await asyncio.wait([asking], timeout=0.5)
        finally:
            asking.cancel()
        if asking.done() and (answer := asking.result()) is not None:
            await take_answer(call, action, ticket, answer)
