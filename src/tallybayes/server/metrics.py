"""What /metrics reports. No label comes from a request, so the number of series is fixed."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

# From one short text to a large batch or save, in steps of about five.
_SECONDS = (0.0002, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, float("inf"))


class Traffic(Collector):
    """The figures that change with every request.

    Only the event loop's thread touches them, so they are plain numbers. The client library's own take a
    lock for each change, and those would be a tenth of our work on a short text.
    """

    def __init__(self) -> None:
        self.answers = 0
        self._counts: dict[tuple[str, int], list[int]] = defaultdict(lambda: [0] * len(_SECONDS))
        self._seconds: dict[tuple[str, int], float] = defaultdict(float)

    def count(self, route: str, status: int, seconds: float) -> None:
        self._counts[route, status][bisect_left(_SECONDS, seconds)] += 1
        self._seconds[route, status] += seconds

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("tallybayes_answers", "Rows answered by /predict.", self.answers)
        requests = HistogramMetricFamily(
            "tallybayes_request_seconds", "Requests, from arrival to response.", labels=["route", "status"]
        )
        for (route, status), counts in self._counts.items():
            buckets = list(zip(map(floatToGoString, _SECONDS), accumulate(counts), strict=True))
            requests.add_metric([route, str(status)], buckets, self._seconds[route, status])
        yield requests


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.traffic = Traffic()
        registry.register(self.traffic)
        self.taught = Counter("tallybayes_lesson_rows", "Rows in saved lessons.", ["verb"], registry=registry)
        self.saves = Histogram(
            "tallybayes_save_seconds", "Saves of lessons.", buckets=_SECONDS, registry=registry
        )
        self.reloads = Counter("tallybayes_reloads", "Files from other processes.", registry=registry)
        self.rows = Gauge("tallybayes_model_rows", "Rows in the model that is served.", registry=registry)
        self.stale = Gauge("tallybayes_model_stale", "1 while the file is unusable.", registry=registry)

    def text(self) -> bytes:
        """In Prometheus's text format. Call it on the event loop's thread."""
        return generate_latest(self._registry)
