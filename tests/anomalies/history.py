"""An agent's past, for tests that need one."""

from portvakt.anomalies.watcher import Watcher
from portvakt_policies.sections.anomalies import Anomalies

HOUR, DAY = 3600, 86400
NOON = 20_000 * DAY + 12 * HOUR
USUAL = {"text": "a note of the usual length, or thereabouts...."}
"""Fifty characters, with its name."""


def experienced(agent="clerk", tools=("read", "send"), until=NOON, **settings):
    """A watcher that has seen ten days of calls, within two hours of the time of day `until`."""
    watcher = Watcher(Anomalies(**settings))
    for day in range(10, 0, -1):
        for step in range(-12, 13):
            for tool in tools:
                assert not watcher.observe(
                    agent, "past", tool, USUAL, until - day * DAY + step * 600
                )
    return watcher


def signals(alerts):
    return [alert.signal for alert in alerts]


def raised(alerts):
    return [alert.signal for alert in alerts if not alert.repeat]
