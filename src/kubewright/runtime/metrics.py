"""The runtime's counters, under the names that controller-runtime's dashboards and alerts use."""

import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec
from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric

from kubewright.runtime.controller import Controller
from kubewright.runtime.entry import Entry
from kubewright.runtime.measures import Gauge
from kubewright.runtime.stats import BUCKETS, Histogram

if TYPE_CHECKING:
    from kubewright.runtime.process import Process

Samples = Iterable[tuple[tuple[str, ...], Any]]
Table = Iterable[tuple[Callable[..., Metric], str, str, Callable[[Controller], Any]]]


class _Condition(msgspec.Struct):
    type: str
    status: str


class _Status(msgspec.Struct):
    conditions: list[_Condition] = []


class _Object(msgspec.Struct):
    status: _Status = msgspec.field(default_factory=_Status)


_decode = msgspec.json.Decoder(_Object).decode


def exposition(process: "Process") -> bytes:
    """Ours, and then the default registry: the process's own figures, and any of the author's."""
    return generate_latest(_Collector(process)) + generate_latest(REGISTRY)


class _Collector:
    def __init__(self, process: "Process") -> None:
        self.process, self.runtime = process, process.runtime

    def collect(self) -> Iterator[Metric]:
        yield from self._passes()
        yield from self._queues()
        yield from self._webhooks()
        yield from self._measures()
        runtime, host = self.runtime, urlsplit(self.runtime.client._transport.server).netloc
        requests = [((*key, str(host)), n) for key, n in self.process.requests.items()]
        yield _counter("rest_client_requests", "Requests.", ("code", "method", "host"), requests)
        leading = [((e.name,), e.leading) for e in [runtime.election] if e]
        yield _gauge("leader_election_master_status", "1 on the leader.", ("name",), leading)
        slots = [((), len(share.active)) for share in [runtime.share] if share]
        yield _gauge("kubewright_shard_slots", "Of 120, those that this copy works on.", (), slots)
        sizes = [
            ((c.api.name,), sum(len(s) for v in c.views for s in v.stores.values()))
            for c in runtime.caches.values()
        ]
        yield _gauge("kubewright_cached_objects", "Objects in the cache.", ("resource",), sizes)
        ready = [((), not self.process.problems())]
        yield _gauge("kubewright_ready", "1 while /readyz passes.", (), ready)
        stalls = [((), self.process.watchdog.stalls)]
        yield _counter(
            "kubewright_loop_stalls", "Times that the event loop was blocked.", (), stalls
        )
        failures = [((name,), count) for name, count in runtime.task_failures.items()]
        description = "Times that a background function failed and was started again."
        yield _counter("kubewright_background_failures", description, ("task",), failures)
        counts = [s for c in runtime.controllers for s in _conditions(c).items()]
        labels = "controller", "condition", "status"
        yield _gauge("kubewright_objects", "Objects, by condition.", labels, counts)

    def _measures(self) -> Iterator[Metric]:
        samples: dict[Gauge, list[tuple[tuple[str, ...], float]]] = {}
        for key, gauge, values in (m for c in self.runtime.controllers for m in c.measures()):
            samples.setdefault(gauge, []).extend(((*key, by), n) for by, n in values.items())
        for gauge, found in samples.items():
            labels = "object_namespace", "object_name", *filter(None, [gauge.by])
            yield _gauge(gauge.name, gauge.help, labels, found)

    def _passes(self) -> Iterator[Metric]:
        controllers, prefix = self.runtime.controllers, "controller_runtime_"
        results = ("success", "error", "requeue", "requeue_after")
        totals = [((c.name, result), c.results[result]) for c in controllers for result in results]
        yield _counter(f"{prefix}reconcile", "Passes.", ("controller", "result"), totals)
        table: Table = (
            (_counter, "reconcile_errors", "Passes that failed.", lambda c: c.results["error"]),
            (
                _counter,
                "terminal_reconcile_errors",
                "Not retried.",
                lambda c: c.results["terminal"],
            ),
            (_counter, "reconcile_timeouts", "Passes cut short.", lambda c: c.results["timeout"]),
            (_histogram, "reconcile_time_seconds", "Time a pass.", lambda c: c.durations),
            (_gauge, "max_concurrent_reconciles", "Limit.", lambda c: c.reconciler.concurrency),
            (_gauge, "active_workers", "Passes under way.", lambda c: len(c.running)),
        )
        for family, name, text, value in table:
            samples = [((c.name,), value(c)) for c in controllers]
            yield family(prefix + name, text, ("controller",), samples)

    def _queues(self) -> Iterator[Metric]:
        now = time.monotonic()
        table: Table = (
            (_gauge, "depth", "Objects that wait for a pass.", lambda c: len(c.queue)),
            (_counter, "adds", "Objects queued.", lambda c: c.queue.adds),
            (_counter, "retries", "Objects queued after a failure.", lambda c: c.queue.retries),
            (_histogram, "queue_duration_seconds", "Time in the queue.", lambda c: c.queue.waited),
            (_histogram, "work_duration_seconds", "Time a pass.", lambda c: c.durations),
            (
                _gauge,
                "unfinished_work_seconds",
                "Of passes under way.",
                lambda c: sum(_ages(c, now)),
            ),
            (
                _gauge,
                "longest_running_processor_seconds",
                "The oldest.",
                lambda c: max(_ages(c, now)),
            ),
        )
        for family, name, text, value in table:
            samples = [((c.name, c.name), value(c)) for c in self.runtime.controllers]
            yield family(f"workqueue_{name}", text, ("name", "controller"), samples)

    def _webhooks(self) -> Iterator[Metric]:
        server, prefix = self.process.webhooks, "controller_runtime_webhook_"
        paths = server.stats.items() if server else {}.items()
        totals = [((path, code), n) for path, stats in paths for code, n in stats.codes.items()]
        yield _counter(f"{prefix}requests", "Requests.", ("webhook", "code"), totals)
        busy = [((path,), stats.in_flight) for path, stats in paths]
        yield _gauge(f"{prefix}requests_in_flight", "Requests under way.", ("webhook",), busy)
        times = [((path,), stats.latency) for path, stats in paths]
        yield _histogram(f"{prefix}latency_seconds", "Time a request.", ("webhook",), times)


def _ages(controller: Controller, now: float) -> list[float]:
    return [0, *(now - since for since in controller.queue.active.values())]


def _conditions(controller: Controller) -> Counter[tuple[str, ...]]:
    if controller.reconciler.api.external:
        return Counter()
    name, share = controller.name, controller.runtime.share
    counts: Counter[tuple[str, ...]] = Counter()
    counts.update(dict.fromkeys([(name, "Ready", "True"), (name, "Ready", "False")], 0))
    counts[name, "Stalled", "True"] = 0
    entries = (e for e in controller.view.entries() if not share or share.has(e.key))
    for found, number in Counter(e.conditions or _read_conditions(e) for e in entries).items():
        counts.update({(name, *pair): number for pair in found})
    return counts


def _read_conditions(entry: Entry) -> frozenset[tuple[str, str]]:
    try:
        found = {c.type: c.status for c in _decode(entry.body).status.conditions}
    except (msgspec.DecodeError, RecursionError):
        found = {}
    entry.conditions = _shared(*({"Ready": "Unknown"} | found).items())
    return entry.conditions


@functools.lru_cache(256)
def _shared(*pairs: tuple[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(pairs)


def _counter(name: str, text: str, labels: tuple[str, ...], samples: Samples) -> Metric:
    family = CounterMetricFamily(name, text, labels=labels)
    for values, value in samples:
        family.add_metric(values, value)
    return family


def _gauge(name: str, text: str, labels: tuple[str, ...], samples: Samples) -> Metric:
    family = GaugeMetricFamily(name, text, labels=labels)
    for values, value in samples:
        family.add_metric(values, value)
    return family


def _histogram(name: str, text: str, labels: tuple[str, ...], samples: Samples) -> Metric:
    family = HistogramMetricFamily(name, text, labels=labels)
    histogram: Histogram
    for values, histogram in samples:
        bounds = [*map(str, BUCKETS), "+Inf"]
        buckets = list(zip(bounds, itertools.accumulate(histogram.counts), strict=True))
        family.add_metric(values, buckets, histogram.sum)
    return family
