"""The work queue. A key is handed out to one worker at a time, and again if added meanwhile."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Callable

from kubewright.runtime.base.key import ObjectKey
from kubewright.runtime.base.stats import Histogram

HIGH_PRIORITY_IN_A_ROW = 4
"""After so many keys of high priority, one of low priority gets a turn, so that none starves."""
SLOW_SECONDS = 3
"""A reconcile that takes this long, and then does not succeed, has probably met a timeout."""
_TIMER_PRECISION = 0.1
"""A delay may end up to this many seconds after the time on the clock that it was computed for."""


class WorkQueue:
    """The keys that wait for a reconcile, at two priorities, with a backoff for those that fail.

    `on_ready` is called when a key begins to wait. The backoff doubles from `retry` seconds up to
    `retry_max`.

    A slow key is one whose last reconcile took long, and ended in an error or in waiting. When its
    delay has passed, it waits at low priority, and slow keys together get at most half of the
    `workers`. So polling a system that does not answer leaves workers for the other objects.
    """

    def __init__(
        self, on_ready: Callable[[], None], workers: int, retry: float, retry_max: float
    ) -> None:
        self.active: dict[ObjectKey, float] = {}
        """The keys that are being reconciled, and since when."""
        self.adds = 0
        self.retries = 0
        self.waited = Histogram()
        """How long keys waited in the queue."""
        self._on_ready = on_ready
        self._retry = retry
        self._retry_max = retry_max
        self._high: OrderedDict[ObjectKey, float] = OrderedDict()
        self._low: OrderedDict[ObjectKey, float] = OrderedDict()
        self._slow: OrderedDict[ObjectKey, float] = OrderedDict()
        self._slow_active: set[ObjectKey] = set()
        self._max_slow_active = math.ceil(workers / 2)
        self._high_taken = 0
        self._added_while_active: dict[ObjectKey, bool] = {}
        """The keys that were added during their reconcile, and whether only with low priority."""
        self._timers: dict[ObjectKey, asyncio.TimerHandle] = {}
        self._failures: dict[ObjectKey, int] = {}

    def __len__(self) -> int:
        return len(self._high) + len(self._low) + len(self._slow)

    def add(self, key: ObjectKey, low_priority: bool = False) -> None:
        """Queue a key. Low priority is for first lists and resyncs, which give way to changes."""
        self._add(key, self._low if low_priority else self._high)

    def _add(self, key: ObjectKey, waiting: OrderedDict[ObjectKey, float]) -> None:
        if key in self.active:
            was_low = self._added_while_active.get(key, True)
            self._added_while_active[key] = was_low and waiting is not self._high
        elif key in self._low or key in self._slow:
            if waiting is self._high:
                self._high[key] = self._low.pop(key) if key in self._low else self._slow.pop(key)
                self._on_ready()
        elif key not in self._high:
            self.adds += 1
            waiting[key] = time.monotonic()
            self._on_ready()

    def has_next(self) -> bool:
        """Tell whether `take` has a key to return."""
        return bool(self._high or self._next_of_low_priority())

    def _next_of_low_priority(self) -> OrderedDict[ObjectKey, float]:
        """Return the slow keys or the others of low priority, whichever have waited longer."""
        if not self._slow or len(self._slow_active) >= self._max_slow_active:
            return self._low
        if self._low and _oldest(self._low) < _oldest(self._slow):
            return self._low
        return self._slow

    def take(self) -> ObjectKey:
        """Return the next key. The caller must call `done` for it."""
        low = self._next_of_low_priority()
        if low and (not self._high or self._high_taken >= HIGH_PRIORITY_IN_A_ROW):
            key, added_at = low.popitem(last=False)
            self._high_taken = 0
            if low is self._slow:
                self._slow_active.add(key)
        else:
            key, added_at = self._high.popitem(last=False)
            if low:
                self._high_taken += 1
        now = time.monotonic()
        self.active[key] = now
        self.waited.observe(now - added_at)
        timer = self._timers.pop(key, None)
        if timer:
            timer.cancel()
        return key

    def done(
        self, key: ObjectKey, *, failed: bool, is_blocked: bool = False, after: float | None = None
    ) -> None:
        """End a key's turn. It comes back after its backoff if it failed, and by `after` anyway.

        `is_blocked` says that its reconcile ended in an error or in waiting, and not in a conflict.
        """
        duration = time.monotonic() - self.active.pop(key)
        self._slow_active.discard(key)
        if failed:
            earlier_failures = self._failures.get(key, 0)
            self._failures[key] = earlier_failures + 1
            self.retries += 1
            backoff = min(self._retry * 2 ** min(earlier_failures, 60), self._retry_max)
            after = min(backoff, after or backoff)
        else:
            self._failures.pop(key, None)
        if key in self._added_while_active:
            self.add(key, low_priority=self._added_while_active.pop(key))
        elif after is not None:
            waiting = self._high if failed else self._low
            if duration >= SLOW_SECONDS and is_blocked:
                waiting = self._slow
            self._timers[key] = asyncio.get_running_loop().call_later(
                after, self._add, key, waiting
            )

    def is_requeued(self, key: ObjectKey) -> bool:
        """Tell whether a key that is being reconciled has been added again meanwhile."""
        return key in self._added_while_active

    def forget(self, key: ObjectKey) -> None:
        """Reset a key's backoff, which a new object of an old name must not inherit."""
        self._failures.pop(key, None)

    def retries_within(self, seconds: float) -> bool:
        """Tell whether any key that failed comes back this soon."""
        horizon = asyncio.get_running_loop().time() + seconds
        timers = (timer for key, timer in self._timers.items() if key in self._failures)
        return any(timer.when() < horizon for timer in timers)

    def fire_timers(self) -> bool:
        """Queue every key that waits for a delay to pass, and tell whether there was any."""
        for key in self._timers:
            self.add(key)
        return bool(self._timers)

    def advance(self, seconds: float) -> None:
        """Shorten every delay by this much, for a test that has advanced the clock."""
        loop = asyncio.get_running_loop()
        for key, timer in self._timers.items():
            timer.cancel()
            due_at = timer.when() - seconds
            if due_at <= loop.time() + _TIMER_PRECISION:
                self.add(key)
            else:
                self._timers[key] = loop.call_at(due_at, self.add, key)

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()


def _oldest(waiting: OrderedDict[ObjectKey, float]) -> float:
    """Return the time since which the first of these keys has waited."""
    return next(iter(waiting.values()))
