"""The overview: charts, alerts, sessions and grants, and the means to stop them."""

from typing import NamedTuple

from starlette.responses import Response

from portvakt.actions import grants
from portvakt.anomalies.alerts import list_alerts
from portvakt.console.site import Visit, button, page
from portvakt.console.tally import HOUR
from portvakt.inert import inert_line
from portvakt.sessions import freezes, tokens
from portvakt.store.database import Transaction
from portvakt_policies.errors import InvalidError
from portvakt_policies.vocabulary import Json

PAGE = 25
_ALERTS = 10


class Period(NamedTuple):
    label: str
    bars: int
    hours_a_bar: int


PERIODS = {
    "day": Period("24 hours", 24, 1),
    "week": Period("7 days", 28, 6),
    "month": Period("30 days", 30, 24),
}
_CHARTS = {
    "Calls": "All that agents asked for",
    "Refusals": "Calls that were not allowed",
    "Questions": "Calls held for a person",
    "Alerts": "Behaviour out of the ordinary",
}


def overview(visit: Visit) -> Response:
    chosen = visit.query("period") if visit.query("period") in PERIODS else "day"
    _, bars, width = PERIODS[chosen]
    skip = visit.number("skip") or 0

    def read(transaction: Transaction) -> Json:
        first = int(transaction.now // HOUR) + 1 - bars * width
        starts = range(first, first + bars * width, width)
        hours, counted = visit.site.tally.count(transaction, first)
        charts = [
            (kind, meaning, [sum(hours[kind][at + n] for n in range(width)) for at in starts])
            for kind, meaning in _CHARTS.items()
        ]
        sessions = tokens.list_sessions(transaction, limit=skip + PAGE + 1)[skip:]
        return {
            "starts": [hour * HOUR for hour in starts],
            "charts": charts,
            "counted": counted,
            "alerts": list_alerts(transaction, since=first * HOUR, limit=_ALERTS)[::-1],
            "sessions": sessions[:PAGE],
            "later": skip + PAGE if sessions[PAGE:] else None,
            "grants": grants.list_grants(transaction),
            "freezes": freezes.list_freezes(transaction),
        }

    return visit.render("overview", periods=PERIODS, period=chosen, **visit.state.read(read))


def revoke_session(visit: Visit) -> Response:
    visit.state.change(lambda it: tokens.revoke(it, visit.id, by=visit.person.name))
    return visit.site.redirect("/overview", did="session revoked")


def revoke_grant(visit: Visit) -> Response:
    visit.state.change(lambda it: grants.revoke(it, visit.id, by=visit.person.name))
    return visit.site.redirect("/overview", did="grant revoked")


def _agent(visit: Visit) -> str:
    if not (agent := inert_line(visit.form.get("agent", "")[:200])):
        raise InvalidError("Say which agent.")
    return agent


def freeze(visit: Visit) -> Response:
    visit.state.change(lambda it: freezes.freeze(it, _agent(visit), by=visit.person.name))
    return visit.site.redirect("/overview", did="frozen")


def unfreeze(visit: Visit) -> Response:
    visit.state.change(lambda it: freezes.unfreeze(it, _agent(visit), by=visit.person.name))
    return visit.site.redirect("/overview", did="unfrozen")


ROUTES = [
    page("/overview", overview),
    button("/sessions/{id}/revoke", revoke_session),
    button("/grants/{id}/revoke", revoke_grant),
    button("/freeze", freeze),
    button("/unfreeze", unfreeze),
]
