"""Odd behaviour. A finding can only tighten the decision."""

import time

from portvakt.middleware.call import Call
from portvakt_policies.errors import DeniedError


def watch(call: Call) -> None:
    session = call.session
    values = call.values | {"reason": call.reason} if call.reason else call.values
    watcher = call.runtime.watcher
    call.alerts = watcher.observe(session.agent, session.id, call.tool.name, values, time.time())
    for alert in call.alerts:
        if alert.signal in watcher.settings.freeze_on and not alert.repeat:
            raise DeniedError(f"{alert.why} The agent is now frozen; tell the user.", rule="freeze")


def count_refusal(call: Call) -> None:
    session = call.session
    # A frozen agent's refusals are the operator's doing, and would freeze it again.
    if session.id and session.frozen is None:
        call.alerts += call.runtime.watcher.refused(session.agent, session.id, time.time())
