"""Prometheus metrics. No label holds text that a caller chose."""

from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from portvakt.runtime import Runtime

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Counter(
            "portvakt_http_requests", "Requests answered.", ["path", "status"], registry=registry
        )
        seconds = Histogram(
            "portvakt_http_request_seconds",
            "Time to the end of the answer.",
            ["path"],
            buckets=_SECONDS,
            registry=registry,
        )
        calls = Counter(
            "portvakt_calls", "Tool calls.", ["agent", "tool", "outcome"], registry=registry
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._calls = cache(calls.labels)
        self._actions = Gauge(
            "portvakt_actions", "Unfinished actions, on all replicas.", ["state"], registry=registry
        )

    def count_request(self, path: str, status: int, seconds: float) -> None:
        self._requests(path, status).inc()
        self._seconds(path).observe(seconds)

    def count_call(self, agent: str, tool: str, outcome: str) -> None:
        known = tool in self._runtime.configuration.tools
        self._calls(agent, tool if known else "other", outcome).inc()

    async def exposition(self) -> bytes:
        sql = "SELECT state, count(*) FROM actions WHERE finished IS NULL AND deployment = ?"
        ours = (self._runtime.configuration.deployment.id,)
        rows = await self._runtime.ledger.read(lambda it: it.rows(f"{sql} GROUP BY state", ours))
        counts = dict.fromkeys(("held", "staged", "running", "unknown"), 0) | dict(rows)
        for state, count in counts.items():
            self._actions.labels(state).set(count)
        return generate_latest(self._registry)
