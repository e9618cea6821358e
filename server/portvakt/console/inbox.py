"""The inbox: what waits for a person, and their decisions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from starlette.responses import JSONResponse, Response

from portvakt import deployment, pins
from portvakt.actions import action as actions
from portvakt.actions import decisions, undo, views
from portvakt.actions.action import WAITING, Action, MovedOnError, Stage
from portvakt.actions.grants import Reach
from portvakt.console.screen import Mark
from portvakt.console.site import Visit, button, derived, page
from portvakt.inert import inert_line
from portvakt.sessions import freezes
from portvakt.store.database import Transaction
from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Json

PAGE = 50
MAX_REASON = 1000
_RECENT = 5
_PREVIEW_LINES, _PREVIEW_CHARACTERS = 200, 20_000


class Grant(NamedTuple):
    label: str
    reach: Reach


GRANTS = {
    "hour": Grant("For 1 hour", Reach(seconds=3600)),
    "calls": Grant("For 50 calls", Reach(calls=50)),
    "always": Grant("Until I revoke it", Reach()),
}


def count_held(transaction: Transaction) -> int:
    sql = "SELECT count(*) FROM actions WHERE finished IS NULL AND state = 'held' AND due > ?"
    return int(transaction.rows(sql, (transaction.now,))[0][0])


def cards(visit: Visit, shown: Sequence[Action], *, whole: bool = False) -> list[Json]:
    unfinished = {action.deployment for action in shown if action.finished is None}
    workers = {it: deployment.missing_worker(visit.state.database, it) for it in unfinished}
    frozen, now = visit.state.read(lambda it: (freezes.list_freezes(it), it.now))
    stopped = {row["agent"] for row in frozen}
    made = []
    for action in shown:
        preview = action.details.preview
        if not whole:
            preview = "\n".join(preview[:_PREVIEW_CHARACTERS].split("\n")[:_PREVIEW_LINES])
        card = views.view(action) | {
            "preview": preview,
            "cut": preview != action.details.preview,
            "version": _version(action),
            "seconds_left": max((action.due or now) - now, 0),
            "objection": decisions.objection(action, visit.person.approver),
            "can_take_back": undo.obstacle(action) is None,
            "missing_worker": workers.get(action.deployment) if action.finished is None else None,
            "frozen": bool(stopped & {action.agent, freezes.EVERYONE}),
            "finished": action.finished,
            "grants": GRANTS,
        }
        made.append(card)
    return made


def _version(action: Action) -> str:
    """Changes if a call is held anew, with questions that an open page does not show."""
    return derived(action.id, repr((action.state, action.due, action.details.questions)))[:16]


def inbox(visit: Visit) -> Response:
    skip = visit.number("skip") or 0

    def read(transaction: Transaction) -> tuple[list[Action], list[Action], bool]:
        # Ordered here, since ORDER BY would make the database walk through finished ones too.
        rows = transaction.rows(
            "SELECT state = 'held', number, id FROM actions WHERE finished IS NULL"
            " AND (state <> 'held' OR due > ?)",
            (transaction.now,),
        )
        waiting, more = [], False
        for wanted in (True, False):
            ids = [it for held, _, it in sorted(rows) if bool(held) == wanted][skip:]
            waiting += [actions.get(transaction, it) for it in ids[:PAGE]]
            more |= len(ids) > PAGE
        latest = actions.select(
            transaction, "number > (SELECT max(number) FROM actions) - ?", (PAGE,)
        )
        ended = sorted((it for it in latest if it.finished), key=lambda it: -(it.finished or 0))
        return waiting, ended[:_RECENT], more

    waiting, recent, more = visit.state.read(read)
    shown = cards(visit, waiting)
    return visit.render(
        "inbox",
        held=[card for card in shown if card["state"] == Stage.HELD],
        unknown=[card for card in shown if card["state"] == Stage.UNKNOWN],
        going=[card for card in shown if card["state"] in (Stage.STAGED, Stage.RUNNING)],
        recent=cards(visit, recent),
        changed_tools=visit.state.read(pins.pending)[:PAGE],
        freezes=visit.state.read(freezes.list_freezes),
        later=skip + PAGE if more else None,
    )


def pulse(visit: Visit) -> Response:
    """Asked for every second by each open page. The stamp changes when a page should."""
    site = visit.site
    if site.screen:
        site.screen.mark(Mark.SEEN)

    def read(transaction: Transaction) -> tuple[int, object]:
        return count_held(transaction), transaction.rows(
            "SELECT state, count(*), sum(number) FROM actions WHERE finished IS NULL GROUP BY state"
            " UNION ALL SELECT 'all', max(number), 0 FROM actions ORDER BY 1"
        )

    held, standing = visit.state.read(read)
    stamp = derived("stamp", repr((held, standing, site.verifier.running)))[:16]
    return JSONResponse({"held": held, "stamp": stamp})


def _decide(visit: Visit, did: str, decide: Callable[[Transaction, Action], object]) -> Response:
    visit.state.change(lambda it: decide(it, actions.get(it, visit.id)))
    return visit.site.redirect("/", did=did)


def approve(visit: Visit) -> Response:
    chosen = visit.form.get("grant")
    if chosen is not None and chosen not in GRANTS:
        raise InvalidError("Choose one of the grants that the page offers.")
    reach = GRANTS[chosen].reach if chosen else None

    def decide(transaction: Transaction, action: Action) -> None:
        if action.state is Stage.HELD and visit.form.get("version") != _version(action):
            raise MovedOnError("This call has changed since the page showed it. Look at it again.")
        decisions.approve(transaction, action.id, visit.person.approver, reach)

    return _decide(visit, "granted" if reach else "approved", decide)


def reject(visit: Visit) -> Response:
    reason, who = visit.form.get("reason", "").strip(), visit.person.approver
    if len(reason) > MAX_REASON:
        raise InvalidError(f"Go back and shorten the reason to {MAX_REASON:,} characters.")
    reason = inert_line(reason)
    return _decide(visit, "rejected", lambda it, held: decisions.reject(it, held.id, who, reason))


def cancel(visit: Visit) -> Response:
    def decide(transaction: Transaction, action: Action) -> None:
        if action.state not in WAITING:
            raise MovedOnError(f"It is too late to cancel this call: it is {action.state}.")
        decisions.cancel(transaction, action, visit.person.approver)

    return _decide(visit, "cancelled", decide)


def settle(visit: Visit) -> Response:
    happened, who = visit.form.get("happened"), visit.person.approver
    if happened not in ("yes", "no"):
        raise InvalidError("Say whether it happened.")
    return _decide(
        visit, "settled", lambda it, call: decisions.settle(it, call.id, who, happened == "yes")
    )


def accept_tool(visit: Visit) -> Response:
    visit.state.change(lambda it: pins.accept(it, visit.id, by=visit.person.name))
    return visit.site.redirect("/", did="accepted")


ROUTES = [
    page("/", inbox),
    page("/pulse", pulse),
    button("/calls/{id}/approve", approve),
    button("/calls/{id}/reject", reject),
    button("/calls/{id}/cancel", cancel),
    button("/calls/{id}/settle", settle),
    button("/tools/{id}/accept", accept_tool),
]
