"""Two ways to stay within Cloudflare's rate limit: caching results, and debouncing changes."""

import asyncio
import time
from typing import Any, NamedTuple


class _Entry(NamedTuple):
    """A cached result, with the inputs that it was computed from."""

    expires: float
    inputs: object
    result: Any


class ResultCache:
    """Results that were computed a short while ago. With them, most reconciles make no call."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    def get(self, key: str, inputs: object = None) -> Any:
        """Return the result under a key, or None if it has expired or had other inputs."""
        entry = self._entries.get(key)
        if entry and time.monotonic() < entry.expires and entry.inputs == inputs:
            return entry.result
        return None

    def put(self, key: str, result: Any, seconds: float, inputs: object = None) -> None:
        now = time.monotonic()
        self._entries = {key: item for key, item in self._entries.items() if item.expires > now}
        self._entries[key] = _Entry(now + seconds, inputs, result)

    def drop(self, key: str) -> None:
        self._entries.pop(key, None)


class _Pause(NamedTuple):
    """The length of a debouncer's last pause, and the time at which it ended."""

    seconds: float
    ended: float


class Debouncer:
    """Delays the calls to Cloudflare, so that a burst of changes is sent in a few of them.

    During a burst each pause is twice the last, up to 32 times the shortest. The burst is over
    once `wait` has not been called with its key for 10 times the shortest pause.
    """

    def __init__(self, shortest_pause: float) -> None:
        self._shortest = shortest_pause
        self._last_pauses: dict[str, _Pause] = {}

    async def wait(self, key: str) -> None:
        last = self._last_pauses.get(key)
        seconds = self._shortest
        if last and time.monotonic() - last.ended < 10 * self._shortest:
            seconds = min(2 * last.seconds, 32 * self._shortest)
        await asyncio.sleep(seconds)
        self._last_pauses[key] = _Pause(seconds, time.monotonic())
