"""A thread that notices when code holds up the event loop, and says which code."""

import asyncio
import logging
import threading
import time
import traceback
from collections.abc import Callable

from kubewright.runtime.base.threads import current_frames, debugging

log = logging.getLogger("kubewright.watchdog")


class Watchdog:
    """Logs the event loop's stack when the loop has not answered for `limit` seconds.

    `on_tick` runs in the watchdog's thread, so it runs even while the loop cannot.
    """

    def __init__(self, limit: float, on_tick: Callable[[], None] = lambda: None) -> None:
        self.stalls = 0
        self._limit = limit
        self._on_tick = on_tick
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        answered = threading.Event()
        asked_at = 0.0
        is_reported = False
        answered.set()
        while not self._stopped.wait(min(self._limit / 2, 0.5)):
            if debugging():
                continue
            self._on_tick()
            if answered.is_set():
                answered.clear()
                asked_at = time.monotonic()
                is_reported = False
                try:
                    self._loop.call_soon_threadsafe(answered.set)
                except RuntimeError:  # The loop has been closed.
                    return
            elif not is_reported and time.monotonic() - asked_at >= self._limit:
                is_reported = True
                self._report_stall(time.monotonic() - asked_at)

    def _report_stall(self, seconds: float) -> None:
        self.stalls += 1
        frame = current_frames().get(self._loop_thread)
        log.warning(
            "The event loop has been blocked for %.1f s. Await slow calls, or make the "
            "reconciler a plain def, which gets a thread.\n%s",
            seconds,
            "".join(traceback.format_stack(frame, limit=12)).rstrip(),
        )
