"""What /metrics reports. No label comes from a request, so the number of series is fixed."""

from __future__ import annotations

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

# From one short text to a large batch or save, in steps of about five.
_SECONDS = (0.0002, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Histogram(
            "tallybayes_request_seconds",
            "Requests, and the time from their arrival to their response.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.answered = Counter("tallybayes_answers", "Rows answered by /predict.", registry=registry)
        self.taught = Counter("tallybayes_lesson_rows", "Rows in saved lessons.", ["verb"], registry=registry)
        self.saves = Histogram(
            "tallybayes_save_seconds",
            "Saves, each of one or more lessons.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.reloads = Counter(
            "tallybayes_reloads", "Times that a new file was picked up.", registry=registry
        )
        self.rows = Gauge("tallybayes_model_rows", "Rows in the model that is served.", registry=registry)
        self.stale = Gauge(
            "tallybayes_model_stale",
            "1 while the file is unusable and an older model serves.",
            registry=registry,
        )
        # Looking a series up by its labels costs more than updating it.
        self._observers: dict[tuple[str, int], Callable[[float], None]] = {}

    def count_request(self, route: str, status: int, seconds: float) -> None:
        if (route, status) not in self._observers:
            self._observers[route, status] = self._requests.labels(route, status).observe
        self._observers[route, status](seconds)

    def text(self) -> bytes:
        """In Prometheus's text format."""
        return generate_latest(self._registry)
