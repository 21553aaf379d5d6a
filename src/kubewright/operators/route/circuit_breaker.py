"""A circuit breaker, which keeps a server that has gone silent from tying up every worker."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

PROBE_SECONDS = 1
"""For so long, other requests wait to see whether the probe gets an answer."""


class CircuitOpen(Exception):
    """A request was not sent, because the server has not answered since another timed out."""


class _Probe(NamedTuple):
    """The one request that finds out whether the server answers again."""

    has_ended: asyncio.Event
    overdue_at: float


class CircuitBreaker:
    """After a `TimeoutError`, it lets one request at a time through, until one ends otherwise."""

    def __init__(self) -> None:
        self._is_open = False
        self._probe: _Probe | None = None

    @contextlib.asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        """Wrap one request. It raises `CircuitOpen` if that must not be sent."""
        await self._wait_for_probe()
        probe = None
        if self._is_open:
            if self._probe:
                raise CircuitOpen
            probe = _Probe(asyncio.Event(), time.monotonic() + PROBE_SECONDS)
            self._probe = probe
        has_timed_out = False
        try:
            yield
        except TimeoutError:
            has_timed_out = True
            raise
        finally:
            self._is_open = has_timed_out
            if probe:
                self._probe = None
                probe.has_ended.set()

    async def _wait_for_probe(self) -> None:
        probe = self._probe
        if probe and self._is_open:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(probe.has_ended.wait(), probe.overdue_at - time.monotonic())
