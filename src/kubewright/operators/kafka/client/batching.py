"""Sending the calls of many concurrent reconciles to Kafka as one request."""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

BATCH_WINDOW = 0.02
"""The seconds for which the first call waits for others to join it."""


class _Call(NamedTuple):
    """A call that has not been sent yet."""

    key: Hashable
    """What the call is about, such as the name of a topic."""
    change: Any
    """What to send, or None if the call only reads."""
    sent: asyncio.Future[Future[Any]]
    """Once the call is sent, this holds the future of Kafka's answer."""

    @property
    def item(self) -> Any:
        """What stands for this call in the request."""
        return self.key if self.change is None else self.change


class Batch:
    """Collects calls of one type. `send` takes their items and returns a future for each."""

    def __init__(self, send: Callable[[list[Any]], Iterable[Future[Any]]]) -> None:
        self._send = send
        self._waiting: list[_Call] = []

    async def __call__(self, key: Hashable, change: Any = None) -> Any:
        """Make a change to `key`, or with no change read it. Reads of one key share an answer."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(BATCH_WINDOW, self._flush)
        call = _Call(key, change, loop.create_future())
        self._waiting.append(call)
        answer = await call.sent
        return await asyncio.wrap_future(answer)

    def _flush(self) -> None:
        calls = self._waiting
        self._waiting = []
        while unsent := [call for call in calls if not call.sent.done()]:
            self._send_one_request(unsent)

    def _send_one_request(self, calls: list[_Call]) -> None:
        """Send the first call for each key, since Kafka refuses a request that repeats a name."""
        first: dict[Hashable, _Call] = {}
        for call in calls:
            first.setdefault(call.key, call)
        try:
            futures = self._send([call.item for call in first.values()])
            answers = dict(zip(first, futures, strict=True))
        except Exception as error:
            failed = Future[Any]()
            failed.set_exception(error)
            answers = dict.fromkeys(first, failed)
        for call in calls:
            if call.change is None or first[call.key] is call:
                call.sent.set_result(answers[call.key])
