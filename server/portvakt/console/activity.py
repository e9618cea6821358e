"""What has happened: the timeline, one call's page, its proof, and the spreadsheet."""

import csv
import io
import json
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from starlette.responses import Response, StreamingResponse

from portvakt.actions import action as actions
from portvakt.actions.undo import obstacle
from portvakt.audit import proofs, reading, tree
from portvakt.audit.reading import MAX_PAGE, Filter
from portvakt.console.inbox import cards
from portvakt.console.site import Visit, button, page
from portvakt.inert import inert_line
from portvakt.sessions import session as sessions
from portvakt.store.database import Transaction
from portvakt_policies.vocabulary import Json

PAGE = 50
_SEARCH_SECONDS = 0.25
_WIDEST_STRETCH = 16_000
_COLUMNS = (
    *("time", "call", "agent", "session", "user", "customer", "tool", "outcome", "rule"),
    *("summary", "arguments", "reason", "approver", "trust", "source", "message"),
)
# Where the list separator is a semicolon, a spreadsheet starts a cell after one, quoted or not.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@＝＋－＠])')


class Found(NamedTuple):
    calls: list[Json]
    """Newest first."""
    before: int | None
    """Where the next page begins."""


def find(transaction: Transaction, wanted: Filter, before: int | None) -> Found:
    """A page of calls. No index serves a search, so that goes back only as far as time allows."""
    calls: list[Json] = []
    end = 0
    if wanted.text is None and wanted.outcome is None:
        calls = reading.page(transaction, wanted, limit=PAGE + 1, before=before)[::-1]
    else:
        size = tree.stored_size(transaction)
        end, width = size if before is None else min(before, size), MAX_PAGE
        deadline = time.monotonic() + _SEARCH_SECONDS
        while end > 0 and len(calls) <= PAGE:
            start = max(end - width, 0)
            batch = reading.page(transaction, wanted, limit=MAX_PAGE, before=end, after=start - 1)
            if len(batch) == MAX_PAGE and width > MAX_PAGE:
                width //= 2  # The stretch's newest matches may have been left out.
                continue
            calls += reversed(batch)
            end, width = start, min(width * 2, _WIDEST_STRETCH)
            if time.monotonic() > deadline:
                break
    if len(calls) > PAGE:
        return Found(calls[:PAGE], calls[PAGE - 1]["index"])
    return Found(calls, end or None)


def _asked(visit: Visit) -> tuple[dict[str, str], Filter]:
    query = {name: visit.query(name) for name in ("q", "session", "outcome")}
    text, session, outcome = (value or None for value in query.values())
    return query, Filter(text=text, session=session, outcome=outcome)


def timeline(visit: Visit) -> Response:
    query, wanted = _asked(visit)

    def read(transaction: Transaction) -> Json:
        found = find(transaction, wanted, visit.number("before"))
        made = (actions.find(transaction, call["call"]) for call in found.calls)
        return found._asdict() | {
            "reversible": {it.id for it in made if it is not None and not obstacle(it)},
            "session": sessions.get(transaction, inert_line(query["session"])),
        }

    response = visit.state.read(read)
    visit.site.verifier.keep_fresh()
    return visit.render("activity", query=query, **response)


def verification(visit: Visit) -> Response:
    return visit.render("verification")


def verify_again(visit: Visit) -> Response:
    visit.site.verifier.start()
    return visit.site.redirect("/activity")


def one_call(visit: Visit) -> Response:
    call = visit.state.read(lambda transaction: reading.find_call(transaction, visit.id))
    action = visit.state.read(lambda transaction: actions.find(transaction, call["call"]))
    card = cards(visit, [action], whole=True)[0] if action else None
    return visit.render("call", call=call, card=card)


def _download(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"'}


def proof(visit: Visit) -> Response:
    text = proofs.prove(visit.state.log, visit.id)
    name = re.sub(r"\W", "", visit.id, flags=re.ASCII)
    return Response(text, media_type="text/plain", headers=_download(f"{name}.tlog-proof"))


def cell(value: object) -> str:
    """A value that a spreadsheet shows, and never runs."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _FORMULA.sub(r"\1'", inert_line(text))


def spreadsheet(visit: Visit) -> Response:
    def parts() -> Iterator[str]:
        # Without the byte order mark, Excel reads the file in a legacy encoding.
        yield "\ufeff" + ",".join(_COLUMNS) + "\r\n"
        for calls in reading.pages(visit.state.database, _asked(visit)[1]):
            part = io.StringIO()
            rows = ([cell(call.get(name)) for name in _COLUMNS] for call in calls)
            csv.writer(part, quoting=csv.QUOTE_ALL).writerows(rows)
            yield part.getvalue()

    return StreamingResponse(parts(), media_type="text/csv", headers=_download("portvakt.csv"))


ROUTES = [
    page("/activity", timeline),
    page("/activity.csv", spreadsheet),
    page("/verification", verification),
    button("/verification", verify_again, for_viewers=True),
    page("/calls/{id}", one_call),
    page("/calls/{id}/proof", proof),
]
