"""Many passes' calls, sent as one request."""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from typing import Any

WINDOW = 0.02
"""Seconds for which the first call waits for others."""


class Batch:
    """`send` takes the items, and returns a future for each, in order."""

    def __init__(self, send: Callable[[list[Any]], Iterable[Future[Any]]]) -> None:
        self._send = send
        self._waiting: list[tuple[Hashable, Any, asyncio.Future[Future[Any]]]] = []

    async def __call__(self, key: Hashable, item: Any = None) -> Any:
        """With no `item` it is a question about `key`, and all who ask it share one answer."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(WINDOW, self._flush)
        self._waiting.append((key, item, sent := loop.create_future()))
        return await asyncio.wrap_future(await sent)

    def _flush(self) -> None:
        waiting, self._waiting = [call for call in self._waiting if not call[2].done()], []
        while waiting:
            first = {call[0]: call for call in reversed(waiting)}  # Kafka refuses a name twice
            try:
                items = [key if item is None else item for key, item, _ in first.values()]
                futures = dict(zip(first, self._send(items), strict=True))
            except Exception as error:
                futures = dict.fromkeys(first, failed := Future[Any]())
                failed.set_exception(error)
            for key, item, sent in waiting:
                if item is None or first[key][2] is sent:
                    sent.set_result(futures[key])
            waiting = [call for call in waiting if not call[2].done()]
