"""Which object is next. A key is handed out once at a time, and again if added meanwhile."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable

from kubewright.runtime.entry import Key
from kubewright.runtime.stats import Histogram

FRESH_IN_A_ROW = 4
"""After so many fresh changes, the backlog gets a turn, so that busy objects cannot starve it."""


class Queue:
    def __init__(self, on_ready: Callable[[], None], retry: float, retry_max: float) -> None:
        self.active: dict[Key, float] = {}
        """The keys that are being worked on, and since when."""
        self.adds = self.retries = 0
        self.waited = Histogram()
        self._on_ready, self._retry, self._retry_max = on_ready, retry, retry_max
        self._fresh: OrderedDict[Key, float] = OrderedDict()
        self._backlog: OrderedDict[Key, float] = OrderedDict()
        self._fresh_taken = 0
        self._again: dict[Key, bool] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}

    def __len__(self) -> int:
        return len(self._fresh) + len(self._backlog)

    def add(self, key: Key, backlog: bool = False) -> None:
        """`backlog` is for first lists and periodic passes, which give way to fresh changes."""
        if key in self.active:
            self._again[key] = self._again.get(key, True) and backlog
        elif key in self._backlog:
            if not backlog:
                self._fresh[key] = self._backlog.pop(key)
        elif key not in self._fresh:
            self.adds += 1
            (self._backlog if backlog else self._fresh)[key] = time.monotonic()
            self._on_ready()

    def take(self) -> Key:
        if self._backlog and (not self._fresh or self._fresh_taken >= FRESH_IN_A_ROW):
            key, since = self._backlog.popitem(last=False)
            self._fresh_taken = 0
        else:
            key, since = self._fresh.popitem(last=False)
            self._fresh_taken += 1 if self._backlog else 0
        self.active[key] = now = time.monotonic()
        self.waited.observe(now - since)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return key

    def done(self, key: Key, *, failed: bool, after: float | None = None) -> None:
        """A failed key comes back after its backoff; any key, at the latest after `after`."""
        del self.active[key]
        if failed:
            count = self._failures[key] = self._failures.get(key, -1) + 1
            backoff = min(self._retry * 2 ** min(count, 60), self._retry_max)
            self.retries, after = self.retries + 1, min(backoff, after or backoff)
        else:
            self._failures.pop(key, None)
        if key in self._again:
            self.add(key, self._again.pop(key))
        elif after is not None:
            loop = asyncio.get_running_loop()
            self._timers[key] = loop.call_later(after, self.add, key, not failed)

    def is_due(self, key: Key) -> bool:
        """Tell whether a key that is being worked on has been added again meanwhile."""
        return key in self._again

    def forget(self, key: Key) -> None:
        """A new object of an old name does not inherit its backoff."""
        self._failures.pop(key, None)

    def retries_within(self, seconds: float) -> bool:
        horizon = asyncio.get_running_loop().time() + seconds
        return any(t.when() < horizon for key, t in self._timers.items() if key in self._failures)

    def hurry(self) -> bool:
        """Let all the time pass that keys are waiting for, and tell whether any was."""
        for key in self._timers:
            self.add(key)
        return bool(self._timers)

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
