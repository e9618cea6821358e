"""The six signals. Judging a call touches only memory."""

from collections import OrderedDict
from dataclasses import replace
from typing import TYPE_CHECKING

from portvakt.anomalies.alerts import Alert
from portvakt.anomalies.baseline import Baseline, bucket, usual
from portvakt.anomalies.characters import ENCODED, flatten, odd_run
from portvakt.anomalies.memory import Memory
from portvakt.anomalies.recent import MINUTE, Pace, put
from portvakt.anomalies.troubles import Trouble, Troubles
from portvakt.store.database import Transaction
from portvakt_policies.vocabulary import Json

if TYPE_CHECKING:
    from portvakt_policies.sections.anomalies import Anomalies

__all__ = ["Alert", "Watcher"]

REPORT_AGAIN_SECONDS = 4 * 3600
LENGTH_SAMPLES = 20
# Five times a tiny figure is still tiny, so "usual" is never taken as less than these.
LEAST_USUAL_LENGTH = 24
LEAST_USUAL_RATE = 6
_REASON_ALLOWANCE = 200
_HOUR, _DAY = 3600, 86400
# Two hours either way, which also covers summer time.
_NEAR = [sum(1 << (hour + step) % 24 for step in range(-2, 3)) for hour in range(24)]

_LASTING = (
    Alert("rate_spike", "This session has just called a tool far faster than usual.", repeat=True),
    Alert("refusal_burst", "This session has just had a burst of refused calls.", repeat=True),
)

_Pair = tuple[Baseline, Baseline]
"""What `Memory.open` returns."""


class Watcher:
    """Safe to share between threads. `settings` may be replaced when the policy changes."""

    def __init__(self, settings: "Anomalies") -> None:
        self.settings = settings
        self._memory = Memory()
        self._pace = Pace(self._memory)
        self._troubles = Troubles(self._memory.lock)
        self._reported: OrderedDict[int, float] = OrderedDict()
        self._workdays: OrderedDict[int, tuple[Baseline, int, int, int]] = OrderedDict()

    @property
    def dirty(self) -> bool:
        """True until a later `flush` has seen that the last one was committed."""
        return self._memory.dirty or self._troubles.dirty

    def load(self, tx: Transaction) -> None:
        """Take in what has been stored since the last `load` or `flush`."""
        self._memory.load(tx)
        self._troubles.load(tx)

    def flush(self, tx: Transaction) -> None:
        """Add what was learnt here to the stored baselines, and take in what others learnt.

        Call it once in a write transaction. If that is rolled back, the next call makes up for it.
        """
        self._memory.flush(tx)
        self._troubles.flush(tx)

    def observe(
        self, agent: str, session: str, tool: str, arguments: Json, now: float
    ) -> tuple[Alert, ...]:
        """Judge a call that is permitted and valid, and learn from it unless it is flagged."""
        text, length = flatten(arguments)
        if isinstance(reason := arguments.get("reason"), str):
            # A model gives a reason on some calls and not on others.
            length -= min(len(reason), _REASON_ALLOWANCE)
        run = odd_run(text)
        day, hour = divmod(int(now // _HOUR), 24)
        settings = self.settings
        found: list[Alert | None] = []
        with self._memory.lock:
            minute = self._pace.count(agent, session, tool, now)
            whole, one = self._memory.open(agent, ""), self._memory.open(agent, tool)
            if run:
                found.append(_odd_characters(one, day, run))
            if length > LEAST_USUAL_LENGTH * settings.length_factor:
                found.append(self._long_arguments(one, day, length))
            days, hours = self._history(agent, whole[0], day)
            if days >= settings.learning_days and whole[0].calls >= settings.learning_calls:
                if not one[0].calls:
                    found.append(self._new_tool(agent, tool, whole[0], one, now))
                if hours and not hours & _NEAR[hour]:
                    found.append(self._unusual_hours(agent, whole, hours, now))
                if minute.calls + minute.before > LEAST_USUAL_RATE * settings.rate_factor:
                    found.append(self._rate_spike(agent, session, one, minute.rate(now), now))
            if trouble := self._troubles.find(agent, session):
                # Refusals on several replicas may have added up to a burst since the last one.
                found.append(self._refusal_burst(agent, session, trouble, now))
                found += [alert for alert in _LASTING if trouble.lasts(alert.signal, now)]
            if found and (alerts := self._wanted(found)):
                minute.flagged = True
                return alerts
            _learn(whole, one, bucket(length), day, hour)
        return ()

    def refused(self, agent: str, session: str, now: float) -> tuple[Alert, ...]:
        """Count a denied or invalid call."""
        with self._memory.lock:
            trouble = self._troubles.change(agent, session)
            trouble.refuse(now)
            return self._wanted([self._refusal_burst(agent, session, trouble, now)])

    def _wanted(self, found: list[Alert | None]) -> tuple[Alert, ...]:
        """The first alert of each signal that is in use."""
        alerts: dict[str, Alert] = {}
        for alert in found:
            if alert and alert.signal not in self.settings.ignore:
                alerts.setdefault(alert.signal, alert)
        return tuple(alerts.values())

    def _long_arguments(self, one: _Pair, day: int, length: int) -> Alert | None:
        if one[0].calls < LENGTH_SAMPLES:
            return None
        normal = max(usual(one[0].lengths, percent=95), LEAST_USUAL_LENGTH)
        if length <= normal * self.settings.length_factor or _habit(one, "length", day, length):
            return None
        return Alert(
            "long_arguments",
            f"The arguments are {length:,} characters long. "
            f"This agent's are usually at most {normal:,} for this tool.",
            {"length": length, "usual": normal, "calls_seen": one[0].calls},
        )

    def _new_tool(
        self, agent: str, tool: str, whole: Baseline, one: _Pair, now: float
    ) -> Alert | None:
        if _habit(one, "new", int(now // _DAY)):
            return None
        why = f"This tool is new for this agent, which has made {whole.calls:,} calls to others."
        return self._once(agent, tool, Alert("new_tool", why, {"calls_seen": whole.calls}), now)

    def _unusual_hours(self, agent: str, whole: _Pair, hours: int, now: float) -> Alert | None:
        day, hour = divmod(int(now // _HOUR), 24)
        if _habit(whole, f"hour {hour}", day):
            return None
        alert = Alert(
            "unusual_hours",
            f"This agent does not usually work at around {hour:02}:00 UTC.",
            {"hour_utc": hour, "usual_hours_utc": [h for h in range(24) if hours >> h & 1]},
        )
        return self._once(agent, "", alert, now)

    def _rate_spike(
        self, agent: str, session: str, one: _Pair, rate: int, now: float
    ) -> Alert | None:
        normal = max(usual(one[0].rates, percent=99), LEAST_USUAL_RATE)
        day = int(now // _DAY)
        if rate <= normal * self.settings.rate_factor or _habit(one, "rate", day, rate):
            return None
        alert = Alert(
            "rate_spike",
            f"This session called one tool {rate:,} times in a minute. "
            f"The usual is at most {normal:,}.",
            {"calls_a_minute": rate, "usual": normal},
        )
        return self._prolong(agent, session, alert, now)

    def _refusal_burst(
        self, agent: str, session: str, trouble: Trouble, now: float
    ) -> Alert | None:
        burst = self.settings.refusals_a_minute
        times = trouble.refusals[-burst:]
        if len(times) < burst or times[-1] - times[0] > MINUTE or now - times[-1] > MINUTE:
            return None
        alert = Alert(
            "refusal_burst",
            f"This session had {burst} calls refused within a minute.",
            {"refusals": burst, "seconds": round(times[-1] - times[0], 1)},
        )
        return self._prolong(agent, session, alert, times[-1])

    def _history(self, agent: str, whole: Baseline, today: int) -> tuple[int, int]:
        """How many earlier days had work, and in which hours.

        Today is left out, or one long sitting could stretch the day hour by hour.
        """
        key = hash(agent)
        cached = self._workdays.get(key)
        if cached is None or cached[0] is not whole or cached[1] != today:
            days = hours = 0
            for day, worked in whole.hours.items():
                if day < today:
                    days, hours = days + 1, hours | worked
            put(self._workdays, key, cached := (whole, today, days, hours))
        return cached[2:]

    def _once(self, agent: str, tool: str, alert: Alert, now: float) -> Alert:
        """The alert, as a repeat if any of the agent's sessions has raised it lately."""
        key = hash((agent, tool, alert.signal))
        if key in self._reported and now < self._reported[key] + REPORT_AGAIN_SECONDS:
            return replace(alert, repeat=True)
        put(self._reported, key, now)
        return alert

    def _prolong(self, agent: str, session: str, alert: Alert, now: float) -> Alert:
        """The alert, as a repeat if it only adds to one that still lasts."""
        trouble = self._troubles.change(agent, session)
        repeat = trouble.lasts(alert.signal, now)
        trouble.add(Trouble(latest={alert.signal: now}))
        return replace(alert, repeat=repeat)


def _odd_characters(one: _Pair, day: int, run: Json) -> Alert | None:
    # Some tools take encoded data by design. None needs hidden characters, so those stay odd.
    if run["kind"] != ENCODED:
        return Alert("odd_characters", f"The arguments hold {run['kind']} characters.", run)
    if _habit(one, ENCODED, day):
        return None
    return Alert("odd_characters", "The arguments hold a long run of encoded data.", run)


def _habit(pair: _Pair, kind: str, day: int, size: int = 1) -> bool:
    """Note an oddity, and tell whether it has come on enough other days to be a habit."""
    for baseline in pair:
        baseline.note(kind, day, size)
    return pair[0].is_habit(kind, day, size)


def _learn(whole: _Pair, one: _Pair, length: int, day: int, hour: int) -> None:
    for baseline in whole:
        baseline.calls += 1
        baseline.hours[day] = baseline.hours.get(day, 0) | 1 << hour
    for baseline in one:
        baseline.calls += 1
        baseline.lengths[length] = baseline.lengths.get(length, 0) + 1
