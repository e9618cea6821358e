"""Undo, and undo everything since."""

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from portvakt.actions import action as actions
from portvakt.actions.action import Action
from portvakt.actions.undo import Undoer, changes_since, obstacle
from portvakt.audit.reading import find_call
from portvakt.console.site import Visit, button, page
from portvakt_policies.errors import PortvaktError

MAX_AT_ONCE = 2000


async def _take_back(visit: Visit, chosen: list[Action]) -> Response:
    undoer = Undoer(visit.state, visit.person.approver)
    results = []
    with anyio.CancelScope(shield=True):
        try:
            for action in chosen:
                try:
                    results.append((await undoer.take_back(action.id), ""))
                except PortvaktError as error:
                    results.append((action, f"{error} {error.quoted}".strip()))
        finally:
            await undoer.close()
    status = 409 if any(why for _, why in results) else 200
    return visit.render("undone", status, results=results)


async def undo(visit: Visit) -> Response:
    action = await run_in_threadpool(visit.state.read, lambda it: actions.get(it, visit.id))
    return await _take_back(visit, [action])


def review(visit: Visit) -> Response:
    changes = visit.state.read(lambda transaction: changes_since(transaction, visit.id))
    possible = [action for action in changes if not obstacle(action)]
    return visit.render(
        "undo_since",
        call=visit.state.read(lambda transaction: find_call(transaction, visit.id)),
        possible=possible[:MAX_AT_ONCE],
        left_over=len(possible[MAX_AT_ONCE:]),
        impossible=[(action, why) for action in changes if (why := obstacle(action))],
    )


async def undo_since(visit: Visit) -> Response:
    """Only what the person was shown, though the session may have done more since."""
    shown = set(visit.form.get("calls", "").split())
    changes = await run_in_threadpool(visit.state.read, lambda it: changes_since(it, visit.id))
    return await _take_back(visit, [action for action in changes if action.id in shown])


ROUTES = [
    button("/calls/{id}/undo", undo),
    page("/calls/{id}/undo-since", review),
    button("/calls/{id}/undo-since", undo_since),
]
