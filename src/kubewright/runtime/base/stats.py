"""Plain counters. They cost next to nothing, and `metrics` reads them only when scraped."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Histogram:
    """Counts durations by the smallest of `BUCKETS` that each fits in."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.sum += seconds


@dataclass
class WebhookStats:
    """The counters of one webhook's path."""

    codes: Counter[str] = field(default_factory=lambda: Counter({"200": 0}))
    latency: Histogram = field(default_factory=Histogram)
    in_flight: int = 0
